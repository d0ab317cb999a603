#include "quant/quantized_model.h"

#include "formats/onnx/export.h"
#include "formats/tflite/export.h"
#include "quant/frozen_model.h"
#include "quant/targets/checks.h"
#include "support/model_runner.h"
#include "support/testing.h"

namespace octavo {
namespace {

std::vector<std::string> Ranges(const std::string& yaml) {
  std::vector<std::string> names;
  const QuantizedModel model(ModelFrom(yaml).graph, {});
  for (ValueId id = 0; id < std::ssize(model.graph().values()); ++id) {
    if (const std::string* range = model.OwnRange(id)) names.push_back(*range);
  }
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
      CheckQuantizable({ModelFrom("{input: 65536, layers: [dense: {units: 2}]}").graph, {}}).ok());
  EXPECT_THAT(std::string(CheckQuantizable(
                              {ModelFrom("{input: 65537, layers: [dense: {units: 2}]}").graph, {}})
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

  const QuantizedModel quantized(model.graph, {});
  const FrozenModel frozen = Must(Freeze(quantized, tensors));
  ASSERT_EQ(frozen.weights.size(), 4);
  for (const FusedLayer& layer : quantized.layers()) {
    const QuantizedWeights& weights = frozen.weights.at(layer.output());
    // The running mean is zero, so a batch norm's bias is the folded one.
    const auto real = tensors.at(layer.name() + (layer.name() == "dense_2" ? ".bn.bias" : ".bias"))
                          .values<float>();
    const auto bias = weights.bias.values<int32_t>();
    for (size_t c = 0; c < bias.size(); ++c) {
      const float step =
          frozen.QParamsOf(layer.first().inputs[0]).scale * weights.scales.values<float>()[c];
      EXPECT_TRUE(std::isnormal(step) && step > 0) << layer.name();
      EXPECT_LT(std::abs(bias[c]), 1 << 30) << layer.name();
      EXPECT_NEAR(Widen(bias[c]) * step, real[c], step + 1e-6 * std::abs(real[c])) << layer.name();
    }
  }
  for (const auto& [name, gradient] : runner.Run(tensors).gradients) {
    for (const float x : gradient.values<float>()) EXPECT_TRUE(std::isfinite(x)) << name;
  }
}

TEST(TargetTest, AnOpThatItsTableLacksIsRefused) {
  TargetOps ops = LiteRtOps();
  ops.erase("tanh");
  const QuantizedModel model(ModelFrom("{input: 3, layers: [dense: {units: 2}, tanh]}").graph,
                             {{.name = "new", .ops = &ops}});
  EXPECT_THAT(std::string(CheckTargetRules(model, {}).message()),
              HasSubstr("tanh_1: tanh. Use other"));
}

TEST(SeveralInputsTest, EachHasItsOwnRangeGradientAndPort) {
  ModelBuilder b({4, 4, 2});
  const ValueId sensors = b.AddInput("sensors", {3});
  const ValueId seen = b.Layer("eye").Dense(b.Layer("flatten").Op("flatten", {b.input()}), 5, true);
  const ValueId felt = b.Layer("hand").Dense(sensors, 5, true),
                sum = b.Layer("sum").Op("add", {seen, felt});
  const NewModel model = Must(std::move(b).Finish({sum}));
  ModelRunner runner(model.graph, Form::kQuantized);
  const TensorMap tensors = runner.Calibrated(model.InitialTensors(1));
  EXPECT_NE(tensors.at("sensors.range"), tensors.at("input.range"));
  EXPECT_NE(runner.Run(tensors).gradients.at("hand.weight").values<float>()[0], 0);
  for (const char* name : {"tflite", "onnxruntime"}) {
    const QuantizedModel quantized(model.graph, {Must(FindTarget(name))});
    const FrozenModel frozen = Must(Freeze(quantized, tensors));
    const Describer describe = [](const Exported&) { return "{}"; };
    const Exported exported =
        Must(quantized.target().qdq ? ExportQdq(frozen, {}) : ExportTflite(frozen, {}, describe));
    ASSERT_EQ(exported.inputs.size(), 2);
    EXPECT_EQ(exported.inputs[1].name, "sensors");
    EXPECT_EQ(exported.inputs[1].type.shape, Shape({1, 3}));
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
