// Asks the real cuDNN what it would offer on described cards. No GPU is needed.
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include "graph/build_model.h"
#include "graph/model.h"
#include "kernels/conv_check.h"
#include "kernels/cuda/engine_conv.h"
#include "kernels/cuda/engines/engines.h"
#include "orchestrator/job/load.h"
#include "placement/cluster.h"
#include "placement/micro_batch.h"
#include "support/testing.h"
#include "worker/steps.h"

namespace octavo {
namespace {

struct Card {
  const char* name;
  int version, processors, shared_memory, blocks, threads, cache;
  int64_t memory;

  std::string Json() const {
    return absl::StrFormat(
        R"({"deviceName": "%s", "deviceVer": %d, "multiProcessorCount": %d, "maxSharedMemoryPerBlockOptin": %d,
        "maxCtasPerSM": %d, "maxThreadsPerSM": %d, "l2CacheSize": %d, "totalGlobalMem": %d, "warpSize": 32,
        "maxSharedMemoryPerBlock": 49152, "reservedSharedMemoryPerBlock": 1024, "maxRegistersPerSM": 65536,
        "regsPerBlock": 65536, "maxThreadsPerBlock": 1024, "maxBlockSize": [1024, 1024, 64],
        "maxGridSize": [2147483647, 65535, 65535], "smClockRateKHz": 1700000, "memClockRateKHz": 2600000,
        "supportCoopLaunch": 1, "driverVer": 13000, "pciDeviceId": 0, "isTccDriver": 0, "cudaDeviceId": 0})",
        name, version, processors, shared_memory, blocks, threads, cache, memory);
  }
};

void PrintTo(const Card& card, std::ostream* out) { *out << card.name; }

void AddConvolutions(const pb::JobSpec& job, std::map<std::string, KernelSpec>& specs) {
  pb::Manifest manifest;
  *manifest.mutable_job() = job;
  while (manifest.classes_size() < std::max(10, job.model().classes().count()))
    manifest.add_classes();
  const Graph model = Must(BuildModel(job.model(), OutputsFor(manifest))).graph;
  const auto task = NewTask(manifest, model);
  const int batch = job.train().batch();
  const int micro_batch = job.train().has_micro_batch()
                              ? job.train().micro_batch()
                              : DefaultMicroBatch(model, batch, /*on_gpu=*/true);
  for (const bool quantized : {false, true}) {
    const StepRecipe recipe = {model,
                               manifest,
                               *task,
                               {Must(FindTarget(job.target()))},
                               {DType::kUint8, InputShape(model)},
                               quantized,
                               micro_batch,
                               batch / micro_batch};
    for (const DType precision : {DType::kBFloat16, DType::kFloat32}) {
      const Graph step = TrainingStep(recipe, precision);
      for (const Node& node : step.nodes()) {
        const KernelSpec spec = step.SpecOf(node);
        if (ConvPassOf(spec) && !ConvShapeOf(*ConvPassOf(spec), spec).depthwise())
          specs[DescribeConv(spec)] = spec;
      }
    }
  }
}

std::map<std::string, KernelSpec> ConvolutionsOfOurConfigs() {
  std::map<std::string, KernelSpec> specs;
  for (const auto& file : std::filesystem::directory_iterator(BuildFolder() / "configs")) {
    const pb::JobSpec job = Must(LoadJob(file, {})).spec;
    AddConvolutions(job, specs);
    if (job.model().has_zoo())
      AddConvolutions(Must(LoadJob(file, {.assignments = {"model.zoo=mobilenet_v2"}})).spec, specs);
  }
  return specs;
}

class CudnnTest : public ::testing::TestWithParam<Card> {
 public:
  // Without a driver, cuDNN would load and unload NVRTC for each engine that it considers.
  static void SetUpTestSuite() {
    dlopen(absl::StrFormat("libnvrtc.so.%d", CUDART_VERSION / 1000).c_str(), RTLD_LAZY);
  }
};

TEST_P(CudnnTest, OffersAnAcceptableEngineForEveryConvolutionOfOurConfigs) {
  const std::map<std::string, KernelSpec> specs = ConvolutionsOfOurConfigs();
  ASSERT_GT(specs.size(), 200);
  for (const auto& [name, spec] : specs)
    EXPECT_FALSE(Must(CudnnOffers(ProblemOf(spec), GetParam().Json())).empty()) << name;
  RecordProperty("problems", static_cast<int>(specs.size()));
}

TEST_P(CudnnTest, APrecompiledPlanBuildsAndAnImpossibleProblemHasNoOffer) {
  const TensorType images = {DType::kBFloat16, {32, 28, 28, 64}};
  EngineProblem problem = ProblemOf({"conv",
                                     {images, {DType::kFloat32, {64, 3, 3, 64}}},
                                     {images},
                                     {{"kernel", {3, 3}}, {"same", {1}}}});
  const std::vector<EngineOffer> offers = Must(CudnnOffers(problem, GetParam().Json()));
  EXPECT_TRUE(
      std::ranges::any_of(offers, [](const EngineOffer& offer) { return offer.build().ok(); }));
  ++problem.shape.window.y.out;
  EXPECT_TRUE(Must(CudnnOffers(problem, GetParam().Json())).empty());
}

INSTANTIATE_TEST_SUITE_P(
    Cards, CudnnTest,
    ::testing::Values(Card{"H100", 900, 132, 232448, 32, 2048, 52428800, int64_t{80} << 30},
                      Card{"RTX3090", 860, 82, 101376, 16, 1536, 6291456, int64_t{24} << 30}),
    ::testing::PrintToStringParamName());

}  // namespace
}  // namespace octavo
