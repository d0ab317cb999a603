// Asks the real cuDNN what it would offer on described cards. No GPU is needed.
#include <sys/stat.h>

#include <regex>

#include "base/thread_pool.h"
#include "kernels/conv_check.h"
#include "kernels/cuda/engine_conv.h"
#include "kernels/cuda/engines/engines.h"
#include "kernels/cuda/engines/plan_cache.h"
#include "models/build_model.h"
#include "models/model.h"
#include "orchestrator/job/load.h"
#include "placement/cluster.h"
#include "placement/micro_batch.h"
#include "support/testing.h"
#include "training/steps.h"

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

constexpr Card kH100 = {"H100", 900, 132, 232448, 32, 2048, 52428800, int64_t{80} << 30},
               kRtx3090 = {"RTX3090", 860, 82, 101376, 16, 1536, 6291456, int64_t{24} << 30};

void PrintTo(const Card& card, std::ostream* out) { *out << card.name; }

using Convolutions = std::map<std::string, KernelSpec>;

void AddConvolutions(const pb::JobSpec& job, const std::vector<DType>& precisions,
                     Convolutions& specs) {
  pb::Manifest manifest;
  *manifest.mutable_job() = job;
  while (manifest.classes_size() < std::max(10, job.model().classes().count()))
    manifest.add_classes();
  const auto task = NewTask(manifest);
  const ModelGraph model = Must(BuildModel(job.model(), task->HeadOutputs())).graph;
  const QuantizedModel quantized_model(model, {Must(FindTarget(job.target()))});
  const int batch = job.train().batch();
  const int micro_batch = job.train().has_micro_batch()
                              ? job.train().micro_batch()
                              : DefaultMicroBatch(model, batch, /*on_gpu=*/true);
  for (const bool quantized : {false, true}) {
    const StepRecipe recipe = {
        model,     quantized_model, manifest,           *task, {DType::kUint8, InputShape(model)},
        quantized, micro_batch,     batch / micro_batch};
    for (const DType precision : precisions) {
      const StepGraph step = TrainingStep(recipe, precision);
      for (const Node& node : step.nodes()) {
        const KernelSpec spec = step.SpecOf(node);
        if (ConvPassOf(spec) && !ConvShapeOf(*ConvPassOf(spec), spec).depthwise())
          specs[DescribeConv(spec)] = spec;
      }
    }
  }
}

Convolutions ConvolutionsOfOurConfigs() {
  Convolutions specs;
  for (const auto& file : std::filesystem::directory_iterator(BuildFolder() / "configs"))
    AddConvolutions(Must(LoadJob(file, {})).spec, {DType::kBFloat16, DType::kFloat32}, specs);
  return specs;
}

Convolutions ConvolutionsOfTheZooClassifiers() {
  Convolutions specs;
  for (const std::string name :
       {"mobilefacenet", "mobilenet_v2", "mobilenet_v3_small", "resnet18", "resnet50", "vgg16"}) {
    const pb::JobSpec job =
        Must(LoadJob(BuildFolder() / "configs/synthetic.yaml",
                     {.assignments = {"model.zoo=" + name, "train.micro_batch=32"}}))
            .spec;
    AddConvolutions(job, {DType::kBFloat16}, specs);
  }
  return specs;
}

// The number after `word` in an engine's name, or 0 if the word is not there.
int64_t NumberAfter(const std::string& word, const std::string& name) {
  std::smatch match;
  return std::regex_search(name, match, std::regex(word + " ([0-9]+)")) ? std::stoi(match[1]) : 0;
}

// There must be a thread block for each multiprocessor, unless the sums are too short to share out.
void ExpectSplitThatFills(const Card& card, const ConvShape& shape, const std::string& engine) {
  // The tiles are those in the names of the kernels that cuDNN generates.
  const std::map<int64_t, int64_t> side_of_config = {{4, 128}, {11, 64}};
  ASSERT_EQ(NumberAfter("engine", engine), 1);
  const int64_t side = side_of_config.at(NumberAfter("config", engine));
  const int64_t slices = std::max<int64_t>(1, NumberAfter("split-K", engine));
  const int64_t blocks =
      CeilDivide(shape.outputs, side) * CeilDivide(shape.filter_size(), side) * slices;
  constexpr int64_t kMostSlicesOfCudnn = 128, kShortSum = 256;
  if (slices == kMostSlicesOfCudnn || shape.window.output_pixels() / slices < kShortSum) return;
  EXPECT_GE(blocks, card.processors);
}

class CudnnTest : public ::testing::TestWithParam<Card> {
 protected:
  void SetUp() override {
    // This keeps NVRTC loaded, which cuDNN would otherwise load for each engine that it considers.
    ASSERT_EQ(LoadEngineLibraries(), "");
    setenv("XDG_CACHE_HOME", (folder_ / "cache").c_str(), /*overwrite=*/1);
  }

  TempFolder folder_;
};

TEST_P(CudnnTest, OffersAnAcceptableEngineForEveryConvolutionOfOurConfigs) {
  static const Convolutions specs = ConvolutionsOfOurConfigs();
  ASSERT_GT(specs.size(), 200);
  for (const auto& [name, spec] : specs)
    EXPECT_FALSE(Must(CudnnOffers(ProblemOf(spec), GetParam().Json())).empty()) << name;
}

TEST_P(CudnnTest, TheZooClassifiersGetFastAndExactEngines) {
  static const Convolutions specs = ConvolutionsOfTheZooClassifiers();
  ASSERT_GT(specs.size(), 200);
  for (const auto& [name, spec] : specs) {
    const EngineProblem problem = ProblemOf(spec);
    const std::vector<EngineOffer> offers = Must(CudnnOffers(problem, GetParam().Json()));
    ASSERT_FALSE(offers.empty()) << name;
    const std::string& engine = offers[0].name;
    SCOPED_TRACE(name + ": " + engine);
    if (problem.operands == DType::kFloat32) continue;
    EXPECT_THAT(engine, HasSubstr("tensor cores"));
    if (problem.pass == ConvPass::kWeightGradient)
      ExpectSplitThatFills(GetParam(), problem.shape, engine);
    // Engine 7 keeps its accumulators in int32 throughout.
    if (problem.pass == ConvPass::kAccumulators &&
        problem.shape.filter_size() * 128 * 127 > 1 << 24) {
      EXPECT_EQ(NumberAfter("engine", engine), 7);
    }
  }
}

TEST_P(CudnnTest, APrecompiledPlanBuildsAndAnImpossibleProblemHasNoOffer) {
  const TensorType images = {DType::kBFloat16, {32, 28, 28, 64}};
  EngineProblem problem = ProblemOf({"conv",
                                     {images, {DType::kFloat32, {64, 3, 3, 64}}},
                                     {images},
                                     WindowAttrs{.kernel = {3, 3}, .same = true}});
  const std::vector<EngineOffer> offers = Must(CudnnOffers(problem, GetParam().Json()));
  EXPECT_TRUE(
      std::ranges::any_of(offers, [](const EngineOffer& offer) { return offer.build().ok(); }));
  ++problem.shape.window.y.out;
  EXPECT_TRUE(Must(CudnnOffers(problem, GetParam().Json())).empty());
}

INSTANTIATE_TEST_SUITE_P(Cards, CudnnTest, ::testing::Values(kH100, kRtx3090),
                         ::testing::PrintToStringParamName());

class PlanCacheTest : public CudnnTest {
 protected:
  std::vector<Path> Files() const { return EntriesOf(folder_ / "cache/octavo"); }

  // A file that is written again gets a new inode.
  std::vector<ino_t> Inodes() const {
    std::vector<ino_t> inodes;
    for (const Path& file : Files()) {
      struct stat info = {};
      EXPECT_EQ(stat(file.c_str(), &info), 0);
      inodes.push_back(info.st_ino);
    }
    return inodes;
  }
};

TEST_F(PlanCacheTest, PlansCompileInParallelAndOnlyOnce) {
  const auto build_both = [] {
    std::vector<EngineOffer> offers;
    for (const int64_t height : {14, 15}) {
      const TensorType images = {DType::kBFloat16, {32, height, 14, 64}};
      const KernelSpec spec = {"conv_weight_gradient",
                               {images, images},
                               {{DType::kFloat32, {64, 3, 3, 64}}},
                               WindowAttrs{.kernel = {3, 3}, .same = true}};
      offers.push_back(Must(CudnnOffers(ProblemOf(spec), kH100.Json())).at(0));
    }
    ASSERT_EQ(offers[0].name, offers[1].name);
    ThreadPool(2).Run(2, [&](int i) { EXPECT_EQ(ErrorOf(offers[i].build()), "ok"); });
  };
  build_both();
  const std::vector<ino_t> compiled = Inodes();
  ASSERT_EQ(compiled.size(), 2);
  build_both();
  EXPECT_EQ(Inodes(), compiled);
}

TEST_F(PlanCacheTest, ADamagedFileIsIgnoredAndReplaced) {
  CachePlan("key", "plan");
  EXPECT_EQ(LoadCachedPlan("key"), "plan");
  EXPECT_EQ(LoadCachedPlan("another key"), std::nullopt);
  const Path file = Files().at(0);
  const std::string intact = Must(ReadFile(file, 100)), cut = intact.substr(0, intact.size() - 1);
  for (const std::string& damaged : {std::string(), cut, cut + "?"}) {
    Must(WriteFile(file, damaged));
    EXPECT_EQ(LoadCachedPlan("key"), std::nullopt);
  }
  CachePlan("key", "plan");
  EXPECT_EQ(LoadCachedPlan("key"), "plan");
}

TEST_F(PlanCacheTest, AFolderThatCannotBeMadeOnlyTurnsTheCacheOff) {
  folder_.Write("cache", "a file is in the way");
  CachePlan("key", "plan");
  EXPECT_EQ(LoadCachedPlan("key"), std::nullopt);
}

}  // namespace
}  // namespace octavo
