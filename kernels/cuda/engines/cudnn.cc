#include <algorithm>
#include <map>
#include <optional>

#include "kernels/cuda/engines/cudnn_descriptor.h"
#include "kernels/cuda/engines/engines.h"
#include "kernels/cuda/engines/plan_cache.h"

namespace octavo {
namespace {

constexpr char kOnTensorCores[] = ", tensor cores";

enum TensorId : int64_t { kFirstOperand = 1, kSecondOperand, kResult, kUnstored };

cudnnDataType_t CudnnType(DType dtype) {
  return dtype == DType::kInt8       ? CUDNN_DATA_INT8
         : dtype == DType::kInt32    ? CUDNN_DATA_INT32
         : dtype == DType::kBFloat16 ? CUDNN_DATA_BFLOAT16
                                     : CUDNN_DATA_FLOAT;
}

// cuDNN always lists axes as N, C, H, W; the strides put channels last.
Descriptor ChannelsLast(TensorId id, DType dtype, const Shape& nchw) {
  const int64_t c = nchw[1], h = nchw[2], w = nchw[3];
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, CudnnType(dtype))
      .SetInts(CUDNN_ATTR_TENSOR_DIMENSIONS, nchw)
      .SetInts(CUDNN_ATTR_TENSOR_STRIDES, {h * w * c, 1, w * c, c})
      .SetInts(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .SetInts(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {16})
      .Set<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, id == kUnstored ? 1 : 0)
      .Finalize();
}

// How cuDNN names one pass and its parts.
struct PassNames {
  cudnnBackendDescriptorType_t operation;
  Descriptor::Name first, second, result, convolution, alpha, beta;
};

PassNames NamesOf(ConvPass pass) {
  if (pass == ConvPass::kInputGradient) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};
  }
  if (pass == ConvPass::kWeightGradient) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA};
  }
  return {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};
}

// Tensor-core engines give a result wider than the operands only where an identity stores it.
std::vector<Descriptor> Operations(const EngineProblem& p) {
  const ConvShape& s = p.shape;
  const WindowAxis &down = s.window.y, &across = s.window.x;
  const Shape x = {s.window.batch, s.inputs, down.in, across.in},
              y = {s.window.batch, s.outputs, down.out, across.out};
  const Shape w = {s.outputs, s.group_inputs(), down.kernel, across.kernel};
  const bool of_weights = p.pass == ConvPass::kWeightGradient,
             of_input = p.pass == ConvPass::kInputGradient;
  const Shape& result = of_weights ? w : of_input ? x : y;
  const DType compute = p.operands == DType::kInt8 ? DType::kInt32 : DType::kFloat32;
  const bool widens = p.result != p.operands;

  Descriptor convolution(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  convolution.Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CudnnType(compute))
      .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .SetInts(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
      .SetInts(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {down.before, across.before})
      .SetInts(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {down.after, across.after})
      .SetInts(CUDNN_ATTR_CONVOLUTION_DILATIONS, {down.dilation, across.dilation})
      .SetInts(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {down.stride, across.stride})
      .Finalize();
  const PassNames names = NamesOf(p.pass);
  const Descriptor sums = ChannelsLast(widens ? kUnstored : kResult, p.result, result);
  Descriptor operation(names.operation);
  operation
      .SetParts(names.first,
                {ChannelsLast(kFirstOperand, p.operands, of_weights || of_input ? y : x)})
      .SetParts(names.second, {ChannelsLast(kSecondOperand, p.operands, of_weights ? x : w)})
      .SetParts(names.result, {sums})
      .SetParts(names.convolution, {convolution})
      .Set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
      .Set(names.beta, CUDNN_TYPE_FLOAT, 0.0F)
      .Finalize();
  if (!widens) return {operation};

  Descriptor identity(CUDNN_BACKEND_POINTWISE_DESCRIPTOR),
      store(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  identity.Set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, CUDNN_POINTWISE_IDENTITY)
      .Set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CudnnType(compute))
      .Finalize();
  store.SetParts(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {identity})
      .SetParts(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {sums})
      .SetParts(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {ChannelsLast(kResult, p.result, result)})
      .Finalize();
  return {operation, store};
}

// What cuDNN says of an engine configuration.
struct EngineFacts {
  int64_t index;
  std::map<cudnnBackendKnobType_t, int64_t> knobs;
  std::vector<cudnnBackendNumericalNote_t> notes;
  bool compiled_at_run_time;
};

absl::StatusOr<EngineFacts> FactsOf(const Descriptor& config) {
  ASSIGN_OR_RETURN(
      const std::vector<Descriptor> engines,
      config.GetParts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1));
  if (engines.empty()) return absl::InternalError("cuDNN: a configuration has no engine");
  EngineFacts facts = {};
  ASSIGN_OR_RETURN(facts.index,
                   engines[0].GetOne<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64));
  facts.notes.resize(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  RETURN_IF_ERROR(
      engines[0].Get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, facts.notes));
  std::vector<cudnnBackendBehaviorNote_t> behavior(CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  RETURN_IF_ERROR(
      engines[0].Get(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, behavior));
  facts.compiled_at_run_time =
      std::ranges::count(behavior, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
  ASSIGN_OR_RETURN(const std::vector<Descriptor> knobs,
                   config.GetParts(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                                   CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, CUDNN_KNOB_TYPE_COUNTS));
  for (const Descriptor& knob : knobs) {
    ASSIGN_OR_RETURN(const auto type, knob.GetOne<cudnnBackendKnobType_t>(
                                          CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE));
    ASSIGN_OR_RETURN(facts.knobs[type],
                     knob.GetOne<int64_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, CUDNN_TYPE_INT64));
  }
  return facts;
}

// Such as "cuDNN engine 1, split-K 64, config 11, tensor cores". It tells all of a problem's
// configurations apart.
std::string NameOf(const EngineFacts& engine) {
  std::string name = absl::StrCat("cuDNN engine ", engine.index);
  for (const auto& [type, value] : engine.knobs) {
    const std::string knob = type == CUDNN_KNOB_TYPE_KERNEL_CFG ? "config "
                             : type == CUDNN_KNOB_TYPE_SPLIT_K_SLC
                                 ? "split-K "
                                 : absl::StrFormat("k%d=", static_cast<int>(type));
    absl::StrAppend(&name, ", ", knob, value);
  }
  if (std::ranges::count(engine.notes, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0)
    name += kOnTensorCores;
  return name;
}

// Hopper's int8 engine passes each accumulator through float32, and has no note that says so.
// Leaving it out saves compiling it only for CheckConv to reject it.
bool RoundsAccumulators(const EngineFacts& engine, const EngineProblem& problem) {
  constexpr int64_t kHopperEngine = 2, kLongestExactFilter = (1 << 24) / (128 * 128);
  return problem.operands == DType::kInt8 && engine.index == kHopperEngine &&
         problem.shape.filter_size() > kLongestExactFilter;
}

// Whether an engine repeats bit for bit and loses no precision. For float32, tensor cores mean
// TF32.
bool IsAcceptable(const EngineFacts& engine, const EngineProblem& problem) {
  if (RoundsAccumulators(engine, problem)) return false;
  return std::ranges::all_of(engine.notes, [&](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && problem.operands != DType::kFloat32);
  });
}

absl::StatusOr<cudnnHandle_t> HandleIn(std::shared_ptr<void>& slot, cudaStream_t stream) {
  if (slot == nullptr) {
    cudnnHandle_t handle = nullptr;
    RETURN_IF_ERROR(
        At("Starting cuDNN failed; run octavo doctor", CudnnStatus(cudnnCreate(&handle))));
    slot.reset(handle, cudnnDestroy);
    RETURN_IF_ERROR(CudnnStatus(cudnnSetStream(handle, stream)));
  }
  return static_cast<cudnnHandle_t>(slot.get());
}

absl::Status Execute(const Descriptor& plan, int64_t workspace_bytes, CudaQueue& queue,
                     const std::vector<const void*>& tensors) {
  void* workspace = queue.Scratch<char>(workspace_bytes);
  if (!queue.ok()) return absl::OkStatus();
  ASSIGN_OR_RETURN(cudnnHandle_t handle, HandleIn(queue.library_handle, queue.stream()));
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.SetInts(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {kFirstOperand, kSecondOperand, kResult})
      .SetAll(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, tensors)
      .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
      .Finalize();
  RETURN_IF_ERROR(pack.status());
  return CudnnStatus(cudnnBackendExecute(handle, plan.raw(), pack.raw()));
}

// The GPU that plans are made for: the current one through a handle, or a described one. Threads
// may share a handle to finalize plans, though not to execute them.
struct Hardware {
  cudnnHandle_t handle = nullptr;
  std::optional<Descriptor> described;
  std::string model;  // Cards of one model can use each other's plans.
};

absl::StatusOr<Hardware> HardwareOf(const std::string& json) {
  if (json.empty()) {
    static auto* planner = new std::shared_ptr<void>;
    ASSIGN_OR_RETURN(cudnnHandle_t handle, HandleIn(*planner, nullptr));
    int device = 0;
    cudaDeviceProp card = {};
    RETURN_IF_ERROR(CudaStatus(cudaGetDevice(&device), "listing engines"));
    RETURN_IF_ERROR(CudaStatus(cudaGetDeviceProperties(&card, device), "listing engines"));
    return Hardware{handle, std::nullopt,
                    absl::StrFormat("%s, sm_%d%d, %d multiprocessors", card.name, card.major,
                                    card.minor, card.multiProcessorCount)};
  }
  Descriptor described(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
  described.SetText(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, json).Finalize();
  RETURN_IF_ERROR(described.status());
  return Hardware{nullptr, described, json};
}

// A weight gradient has few outputs, each a sum over every pixel of the batch. For bf16 operands
// and a float32 result, cuDNN's heuristics split those sums too little to fill a large card, and on
// Hopper not at all. This asks for the Ampere engine, which also runs on Hopper, and which adds its
// partial sums in a fixed order. The knobs depend on the shape alone, so that runs repeat.
Descriptor SplitKConfig(const ConvShape& shape, const Descriptor& graph, const Hardware& hardware) {
  // A value of the knob KERNEL_CFG, the side of its square tile of outputs, and about how many of
  // its thread blocks keep an H100 busy.
  struct Tile {
    int64_t config, side, blocks;
  };
  constexpr Tile kSmall = {11, 64, 512}, kLarge = {4, 128, 256};
  constexpr int64_t kAmpereEngine = 1, kMostSlices = 128, kFewestPixelsInSlice = 128;
  const Tile tile =
      shape.outputs >= kLarge.side && shape.filter_size() >= 8 * kLarge.side ? kLarge : kSmall;
  const int64_t tiles =
      CeilDivide(shape.outputs, tile.side) * CeilDivide(shape.filter_size(), tile.side);
  const int64_t most = std::min(kMostSlices, shape.window.output_pixels() / kFewestPixelsInSlice);
  int64_t slices = 1;
  while (tiles * slices < tile.blocks && 2 * slices <= most) slices *= 2;

  Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  engine.SetParts(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, {graph})
      .SetInts(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, {kAmpereEngine});
  if (hardware.described) engine.SetParts(CUDNN_ATTR_ENGINE_DEVICEPROP, {*hardware.described});
  const auto knob = [](cudnnBackendKnobType_t type, int64_t value) {
    return Descriptor(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR)
        .Set(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, type)
        .SetInts(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, {value})
        .Finalize();
  };
  return Descriptor(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)
      .SetParts(CUDNN_ATTR_ENGINECFG_ENGINE, {engine.Finalize()})
      .SetParts(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, {knob(CUDNN_KNOB_TYPE_KERNEL_CFG, tile.config),
                                                    knob(CUDNN_KNOB_TYPE_SPLIT_K_SLC, slices)})
      .Finalize();
}

// Everything that a compiled plan depends on.
std::string CacheKey(const EngineProblem& p, const std::string& engine, const Hardware& hardware) {
  const ConvShape& s = p.shape;
  std::string key = absl::StrFormat(
      "octavo %s; cuDNN %d for CUDA %d; %s; %s; pass %d from %s to %s; %d %d %d %d", OCTAVO_VERSION,
      cudnnGetVersion(), cudnnGetCudartVersion(), hardware.model, engine, static_cast<int>(p.pass),
      DTypeName(p.operands), DTypeName(p.result), s.window.batch, s.inputs, s.outputs, s.groups);
  for (const WindowAxis& a : {s.window.y, s.window.x})
    absl::StrAppendFormat(&key, "; %d %d %d %d %d %d %d", a.in, a.out, a.kernel, a.stride,
                          a.dilation, a.before, a.after);
  return key;
}

Descriptor EmptyPlan(const Hardware& hardware) {
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  if (hardware.described)
    return plan.SetParts(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, {*hardware.described});
  return plan.Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, hardware.handle);
}

// Loads the plan from the cache, or else builds it and saves it there. An empty `key` bypasses the
// cache.
Descriptor PlanOf(const Descriptor& config, const Hardware& hardware, const std::string& key) {
  constexpr Descriptor::Name kJson = CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION;
  if (const std::optional<std::string> json = key.empty() ? std::nullopt : LoadCachedPlan(key)) {
    Descriptor loaded = EmptyPlan(hardware).SetText(kJson, *json).Finalize();
    if (loaded.status().ok()) return loaded;
  }
  Descriptor plan =
      EmptyPlan(hardware).SetParts(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {config}).Finalize();
  if (key.empty()) return plan;
  if (const absl::StatusOr<std::string> json = plan.GetText(kJson); json.ok())
    CachePlan(key, *json);
  return plan;
}

absl::StatusOr<Engine> BuildEngine(const Descriptor& config, const Hardware& hardware,
                                   const std::string& key) {
  constexpr int64_t kMostWorkspace = int64_t{512} << 20;  // Each stream has its own.
  const Descriptor plan = PlanOf(config, hardware, key);
  ASSIGN_OR_RETURN(
      const int64_t workspace,
      plan.GetOne<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64));
  if (workspace > kMostWorkspace)
    return absl::ResourceExhaustedError("it needs too much working space");
  return [plan, workspace](CudaQueue& queue, const void* a, const void* b, void* result) {
    queue.Note(Execute(plan, workspace, queue, {a, b, result}));
  };
}

}  // namespace

absl::StatusOr<std::vector<EngineOffer>> CudnnOffers(const EngineProblem& problem,
                                                     const std::string& described_gpu) {
  constexpr int kMostConfigs = 64;
  ASSIGN_OR_RETURN(const Hardware hardware, HardwareOf(described_gpu));
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  if (!hardware.described)
    graph.Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, hardware.handle);
  graph.SetParts(CUDNN_ATTR_OPERATIONGRAPH_OPS, Operations(problem)).Finalize();

  std::vector<EngineOffer> offers;
  const auto offer = [&](const Descriptor& config) {
    const absl::StatusOr<EngineFacts> engine = FactsOf(config);
    if (!engine.ok() || !IsAcceptable(*engine, problem)) return;
    const std::string name = NameOf(*engine);
    if (std::ranges::count(offers, name, &EngineOffer::name) > 0) return;
    // cuDNN can serialize only the plans that it compiles, and the others are quick to build.
    const std::string key = engine->compiled_at_run_time ? CacheKey(problem, name, hardware) : "";
    offers.push_back(
        {name, [config, hardware, key] { return BuildEngine(config, hardware, key); }});
  };
  if (problem.pass == ConvPass::kWeightGradient && problem.operands == DType::kBFloat16)
    offer(SplitKConfig(problem.shape, graph, hardware));
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristics.SetParts(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
        .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
    if (hardware.described)
      heuristics.SetParts(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, {*hardware.described});
    // A problem that cuDNN refuses is one for which it has no offer.
    const auto configs = heuristics.Finalize().GetParts(
        CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostConfigs);
    for (const Descriptor& config : configs.value_or(std::vector<Descriptor>())) offer(config);
  }
  std::stable_partition(offers.begin(), offers.end(),
                        [](const EngineOffer& one) { return one.name.ends_with(kOnTensorCores); });
  return offers;
}

}  // namespace octavo
