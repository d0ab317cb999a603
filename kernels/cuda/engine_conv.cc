#include "kernels/cuda/engine_conv.h"

#include "kernels/conv_check.h"
#include "kernels/cuda/device_kernels.h"

namespace octavo {
namespace {

// A kernel of repack.h.
class Step {
 public:
  // One that is not needed.
  Step() = default;
  explicit Step(KernelSpec spec) : spec_(std::move(spec)), function_(FindDeviceKernel(spec_)) {}

  static Step Repack(const TensorType& from, const TensorType& to) {
    return from == to ? Step() : Step({"repack", {from}, {to}});
  }

  bool needed() const { return function_ != nullptr; }
  int64_t input_bytes() const { return spec_.inputs[0].bytes(); }
  int64_t output_bytes() const { return spec_.outputs[0].bytes(); }
  void Run(CudaQueue& queue, std::initializer_list<void*> operands) const {
    function_(queue, {spec_, operands});
  }

 private:
  KernelSpec spec_;
  DeviceFunction function_;
};

TensorType Images(DType dtype, int64_t pixels, int groups, int channels) {
  return {dtype, {pixels * groups, 1, 1, channels / groups}};
}

TensorType Filters(DType dtype, const ConvShape& s) {
  return {dtype, {s.groups, s.group_outputs(), s.window.taps(), s.group_inputs()}};
}

class EngineConv final : public Kernel {
 public:
  EngineConv(const KernelSpec& spec, Engine engine, std::string name)
      : pass_(*ConvPassOf(spec)), engine_(std::move(engine)), name_(std::move(name)) {
    const EngineProblem problem = ProblemOf(spec);
    const ConvShape s = ConvShapeOf(pass_, spec), &wide = problem.shape;
    const DType type = problem.operands;
    const auto x = [&](const ConvShape& of) {
      return Images(type, s.window.input_pixels(), s.groups, of.inputs);
    };
    const auto y = [&](const ConvShape& of) {
      return Images(type, s.window.output_pixels(), s.groups, of.outputs);
    };
    if (pass_ == ConvPass::kWeightGradient) {
      first_ = Step::Repack(y(s), y(wide));
      second_ = Step::Repack(x(s), x(wide));
      last_ = Step::Repack(Filters(DType::kFloat32, wide), Filters(DType::kFloat32, s));
      return;
    }
    weights_ = Step::Repack(Filters(spec.inputs[1].dtype, s), Filters(type, wide));
    if (pass_ != ConvPass::kSums) {
      const bool forward = pass_ == ConvPass::kForward;
      first_ = forward ? Step::Repack(x(s), x(wide)) : Step::Repack(y(s), y(wide));
      last_ = forward ? Step::Repack(y(wide), y(s)) : Step::Repack(x(wide), x(s));
      return;
    }
    const Window& w = wide.window;
    const TensorType per_filter = {DType::kInt32, {s.outputs}};
    first_ = Step({"signed_codes",
                   {spec.inputs[0], spec.inputs[2]},
                   {{DType::kInt8, {w.batch, w.y.in, w.x.in, s.groups, wide.group_inputs()}}},
                   spec.attributes});
    shortfall_ = Step({"signed_shortfall", {spec.inputs[1]}, {per_filter}});
    last_ =
        Step({"unsigned_sums",
              {{DType::kInt32, {w.output_pixels(), s.groups, wide.group_outputs()}}, per_filter},
              spec.outputs});
  }

  absl::Status Allocate() {
    if (weights_.needed()) {
      ASSIGN_OR_RETURN(packed_weights_, AllocateOnGpu(weights_.output_bytes()));
    }
    if (shortfall_.needed()) {
      ASSIGN_OR_RETURN(shortfalls_, AllocateOnGpu(shortfall_.output_bytes()));
    }
    return absl::OkStatus();
  }

  std::string maker() const override { return name_; }

  void SetWeights(Queue& any_queue, Operands operands) override {
    auto& queue = static_cast<CudaQueue&>(any_queue);
    queue.StartLaunch();
    if (weights_.needed()) weights_.Run(queue, {operands[1], packed_weights_.get()});
    if (shortfall_.needed()) shortfall_.Run(queue, {operands[1], shortfalls_.get()});
  }

  void Launch(Queue& any_queue, Operands operands) const override {
    auto& queue = static_cast<CudaQueue&>(any_queue);
    queue.StartLaunch();
    void* a = first_.needed() ? queue.Scratch<char>(first_.output_bytes()) : operands[0];
    void* b = weights_.needed()  ? packed_weights_.get()
              : second_.needed() ? queue.Scratch<char>(second_.output_bytes())
                                 : operands[1];
    void* result = last_.needed() ? queue.Scratch<char>(last_.input_bytes()) : operands.back();
    if (pass_ == ConvPass::kSums) {
      first_.Run(queue, {operands[0], operands[2], a});
      engine_(queue, a, b, result);
      return last_.Run(queue, {result, shortfalls_.get(), operands.back()});
    }
    if (first_.needed()) first_.Run(queue, {operands[0], a});
    if (second_.needed()) second_.Run(queue, {operands[1], b});
    engine_(queue, a, b, result);
    if (last_.needed()) last_.Run(queue, {result, operands.back()});
  }

 private:
  ConvPass pass_;
  Engine engine_;
  std::string name_;
  Step weights_, shortfall_;    // Once for each new set of weights.
  Step first_, second_, last_;  // For the engine's two operands, and from its result.
  DeviceMemory packed_weights_, shortfalls_;
};

}  // namespace

EngineProblem ProblemOf(const KernelSpec& spec) {
  const ConvPass pass = *ConvPassOf(spec);
  const DType operands = pass == ConvPass::kSums ? DType::kInt8 : spec.inputs[0].dtype;
  ConvShape s = ConvShapeOf(pass, spec);
  // Tensor cores read 16 bytes at a time. A first layer's few bytes are cheaper left at four.
  const int64_t lanes = operands == DType::kFloat32 ? 1 : 16 / SizeOf(operands);
  const int64_t input_lanes =
      operands == DType::kInt8 && s.groups == 1 && s.inputs <= 4 ? 4 : lanes;
  s.inputs = s.groups * static_cast<int>(RoundUp(s.group_inputs(), input_lanes));
  s.outputs = s.groups * static_cast<int>(RoundUp(s.group_outputs(), lanes));
  for (WindowAxis* axis : {&s.window.y, &s.window.x}) {
    if (pass != ConvPass::kSums) continue;
    axis->in = axis->padded();
    axis->before = axis->after = 0;
  }
  return {pass, s, operands, spec.outputs[0].dtype};
}

absl::StatusOr<std::unique_ptr<Kernel>> NewEngineConv(const KernelSpec& spec, Engine engine,
                                                      std::string name) {
  auto kernel = std::make_unique<EngineConv>(spec, std::move(engine), std::move(name));
  RETURN_IF_ERROR(kernel->Allocate());
  return kernel;
}

}  // namespace octavo
