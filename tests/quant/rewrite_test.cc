#include "quant/integer_model.h"
#include "quant/units.h"
#include "support/model_runner.h"
#include "support/testing.h"

namespace octavo {
namespace {

std::vector<std::string> Ranges(const std::string& yaml) {
  std::vector<std::string> names;
  for (const auto& [value, name] : RangeNames(ModelFrom(yaml).graph, {})) names.push_back(name);
  return names;
}

TEST(RangesTest, BatchNormAndReluFoldIntoTheLayerBefore) {
  EXPECT_THAT(Ranges("{input: 3, layers: [dense: {units: 2}, batch_norm, relu, batch_norm]}"),
              ElementsAre("input.range", "dense_1.range", "batch_norm_2.range"));
}

TEST(RangesTest, ATensorWithTwoReadersIsRoundedBeforeEither) {
  EXPECT_THAT(
      Ranges("{input: 3, layers: [dense: {units: 2}, relu, add: {from: [dense_1, relu_1]}]}"),
      ElementsAre("input.range", "dense_1.range", "relu_1.range", "add_1.range"));
}

TEST(RangesTest, ConcatTiesItsInputs) {
  EXPECT_THAT(Ranges("{input: 3, layers: [dense: {units: 2}, dense: {units: 2}, concat: {from: "
                     "[dense_2, dense_1]}]}"),
              ElementsAre("input.range", "dense_1.range", "dense_1.range"));
}

TEST(RangesTest, SumsThatCouldOverflowAreRefused) {
  EXPECT_TRUE(
      CheckQuantizable(ModelFrom("{input: 65536, layers: [dense: {units: 2}]}").graph, {}).ok());
  EXPECT_THAT(std::string(CheckQuantizable(
                              ModelFrom("{input: 65537, layers: [dense: {units: 2}]}").graph, {})
                              .message()),
              HasSubstr("dense_1 adds 65,537 products"));
}

// The second layer's channels: dead, gamma zero, gamma negative, tiny weights beside a large bias.
// The third layer is dead as a whole, so its range has no width.
TEST(DegenerateModelTest, ScalesAreFiniteAndBiasesKeepTheirValues) {
  const NewModel model = ModelFrom(
      "{input: 3, layers: [dense: {units: 2}, dense: {units: 4, batch_norm: true}, "
      "dense: {units: 2, activation: relu}, dense: {units: 3}]}");
  TensorMap tensors = model.InitialTensors(1);
  std::ranges::copy(std::vector<float>{0, 0, 1, 1, 1, -1, 1e-30F, 0},
                    tensors["dense_2.weight"].values<float>().begin());
  tensors["dense_2.bn.weight"] = FloatVector({1, 0, -2, 1});
  const std::vector<float> biases = {0, 0.5F, 1, 900};
  tensors["dense_2.bn.bias"] = FloatVector(biases);
  tensors["dense_3.bias"] = FloatVector({-1e6, -1e6});
  ModelRunner runner(model.graph, Form::kQuantized);
  tensors = runner.Calibrated(tensors);
  ASSERT_EQ(tensors["dense_3.range"], FloatVector({0, 0}));

  const IntegerModel integer = Must(MakeIntegerModel(model.graph, {}, tensors, 1));
  int layers = 0;
  for (const Node& node : integer.graph.nodes()) {
    if (node.op != "quantize_bias") continue;
    ++layers;
    const auto real = integer.constants[node.inputs[0]].values<float>();
    const auto scales = integer.constants[node.inputs[2]].values<float>();
    const auto codes = integer.constants[node.outputs[1]].values<int32_t>();
    for (size_t c = 0; c < codes.size(); ++c) {
      const float unit = integer.constants[node.inputs[3]].values<Grid>()[0].scale * scales[c];
      EXPECT_TRUE(std::isnormal(unit) && unit > 0) << node.layer;
      EXPECT_LT(std::abs(codes[c]), 1 << 30) << node.layer;
      EXPECT_NEAR(Widen(codes[c]) * unit, real[c], unit + 1e-6 * std::abs(real[c])) << node.layer;
    }
  }
  EXPECT_EQ(layers, 4);
  for (const auto& [name, gradient] : runner.Run(tensors).gradients) {
    for (const float x : gradient.values<float>()) EXPECT_TRUE(std::isfinite(x)) << name;
  }
}

TEST(StraightThroughTest, SaturatedOutputsPassNoGradient) {
  const NewModel model = ModelFrom("{input: 3, layers: [dense: {units: 2}]}");
  TensorMap tensors = model.InitialTensors(1);
  tensors["dense_1.bias"] = FloatVector({0, 100});
  tensors["input.range"] = FloatVector({-3, 5});
  tensors["dense_1.range"] = FloatVector({-10, 10});
  const Pass pass = ModelRunner(model.graph, Form::kQuantized).Run(tensors);
  EXPECT_NE(pass.gradients.at("dense_1.bias").values<float>()[0], 0);
  EXPECT_EQ(pass.gradients.at("dense_1.bias").values<float>()[1], 0);
}

}  // namespace
}  // namespace octavo
