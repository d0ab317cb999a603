// Tunes small steps, and has the GPU backend check each tuned kernel against its definition.
#include "base/random.h"
#include "graph/passes/differentiate.h"
#include "kernels/tuned_shapes.h"
#include "models/model.h"
#include "placement/ops.h"
#include "quant/lowering.h"
#include "support/model_runner.h"
#include "support/testing.h"

namespace octavo {
namespace {

class TunedGpuKernelTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (TestGpus().gpus.empty()) GTEST_SKIP() << TestGpus().problem;
    if (TestGpus().gpus[0].capability < kOldestTunedCapability) GTEST_SKIP() << "an old card";
    backend_ = Must(TestGpus().library->NewBackend(TestGpus().gpus[0]));
  }

  // Returns the names of the kernels that it has checked.
  std::set<std::string> Check(const std::string& yaml, int micro_batch) {
    const NewModel model = ModelFrom(yaml);
    StepGraph g(1);
    const TensorType pixels = {DType::kUint8, Batched(micro_batch, InputShape(model.graph))};
    const ValueId ones = g.Constant(FloatVector(std::vector<float>(pixels.columns(), 1)));
    const ValueId x = g.Emit("normalize", {g.Named(Role::kInput, kSamples, pixels), ones, ones},
                             pixels.As(DType::kFloat32));
    const ValueId y =
        LowerQuantized(QuantizedModel(model.graph, {}), g, {x}, QuantizedUse::kTraining).outputs[0];
    const ValueId dy = g.Named(Role::kInput, "dy", g.type(y));
    for (const auto& [parameter, gradient] :
         Differentiate(g, y, dy, g.WithRole(Role::kParameter), DType::kBFloat16))
      g.AddOutput(gradient);
    FuseRequantization(g);
    g.EliminateDeadCode();
    PlaceAndFuse(g, {.on_gpus = true, .tuned_kernels = true});
    std::set<std::string> checked;
    for (const Node& node : g.nodes()) {
      if (!IsTuned(node.op)) continue;
      EXPECT_EQ(ErrorOf(backend_->NewKernel(g.SpecOf(node))), "ok") << yaml;
      checked.insert(node.op);
    }
    return checked;
  }

  std::unique_ptr<Backend> backend_;
};

TEST_F(TunedGpuKernelTest, EveryKernelGivesItsDefinitionsBytes) {
  const std::set<std::string> checked = Check(R"({input: [12, 10, 3], layers: [
      conv: {filters: 24, kernel: 5, stride: 2, activation: relu},
      conv: {kernel: 3, depthwise: true, activation: relu6},
      conv: {filters: 24, kernel: 1},
      add: {from: [conv_1, conv_3]},
      max_pool: {size: 3, stride: 2, padding: same}, relu6,
      conv: {filters: 128, kernel: 3},
      conv: {name: last_depthwise, kernel: 5, stride: 2, depthwise: true},
      conv: {filters: 64, kernel: 3},
      global_avg_pool, dense: {units: 10}]})",
                                              4);
  EXPECT_THAT(checked, ::testing::IsSupersetOf(
                           {"tuned_quantize_pixels", "tuned_unfold", "tuned_conv_requantize",
                            "tuned_conv_accumulators", "tuned_conv_input_gradient",
                            "tuned_conv_weight_gradient", "tuned_depthwise_requantize",
                            "tuned_depthwise_input_gradient", "tuned_depthwise_weight_gradient",
                            "tuned_requantize", "tuned_center_requantize", "tuned_add_requantize",
                            "tuned_pass_gradient", "tuned_max_pool", "tuned_max_pool_gradient"}));
}

// No size is a multiple of a tile's.
TEST_F(TunedGpuKernelTest, BatchedProductsGiveTheirDefinitionsBytes) {
  for (const char* input : {"[7, 12]", "[70, 72]"}) {
    EXPECT_THAT(Check(absl::StrCat("{input: ", input, ", layers: [attention: 2, flatten]}"), 2),
                ::testing::IsSupersetOf({"tuned_batch_matmul", "tuned_batch_matmul_accumulators"}));
  }
}

// These take the widest tiles, and split their weight gradients.
TEST_F(TunedGpuKernelTest, LargeLayersGiveTheirDefinitionsBytes) {
  Check(R"({input: [32, 32, 16], layers: [
      conv: {filters: 128, kernel: 1}, conv: {filters: 128, kernel: 2},
      conv: {filters: 64, kernel: 1, stride: 2}, flatten]})",
        8);
}

TEST_F(TunedGpuKernelTest, RandomWindowsGiveTheirDefinitionsBytes) {
  const Random random(14, RandomUse::kSynthetic);
  uint64_t counter = 0;
  const auto pick = [&](std::vector<int> choices) {
    return choices[random.Bits(counter++) % choices.size()];
  };
  for (int trial = 0; trial < 40; ++trial) {
    const bool dilated = trial % 4 == 3, depthwise = trial % 3 == 2;
    const auto stride = [&] { return dilated ? 1 : pick({1, 1, 2, 3}); };
    const int numbers[] = {pick({9, 10, 13}),
                           pick({9, 12, 17}),
                           pick({1, 3, 16}),
                           depthwise ? pick({8, 40}) : pick({5, 8, 16, 24, 80}),
                           pick({1, 2, 3, 3, 5}),
                           pick({1, 3, 3, 4}),
                           stride(),
                           stride(),
                           pick({0, 1, 2}),
                           pick({0, 1}),
                           pick({7, 8, 40, 72})};
    const auto [height, width, channels, inputs, down, across, step_down, step_across, pad_down,
                pad_across, filters] = numbers;
    const std::string yaml = absl::StrFormat(
        "{input: [%d, %d, %d], layers: [conv: {filters: %d, kernel: [%d, %d], stride: [1, %d]}, "
        "conv: {%s, kernel: [%d, %d], stride: [%d, %d], dilation: %d, padding: [%d, %d]}, "
        "flatten]}",
        height, 3 * width, channels, inputs, across, down, step_down,
        depthwise ? "depthwise: true" : absl::StrCat("filters: ", filters), down, across, step_down,
        step_across, dilated ? 2 : 1, pad_down, pad_across);
    EXPECT_THAT(Check(yaml, pick({1, 3})),
                ::testing::Contains(depthwise ? "tuned_depthwise_input_gradient"
                                              : "tuned_conv_input_gradient"));
  }
}

}  // namespace
}  // namespace octavo
