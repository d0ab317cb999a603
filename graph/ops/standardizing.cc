// standardize(x) gives the last axis a mean of 0 and a variance of 1. layer_norm(x, gamma, beta)
// then scales and shifts each channel.
#include <cmath>

#include "graph/ops/ops.h"
#include "kernels/portable/standardize.h"

namespace octavo {
namespace {

absl::StatusOr<Shape> StandardizedShape(const Graph& g, const Node& node) {
  const double epsilon = node.attrs<LayerNormAttrs>().epsilon;
  if (!(epsilon >= 1e-30 && epsilon <= 1))
    return BadInput("its epsilon is %g, but must be above 0 and at most 1.", epsilon);
  if (g.type(node.inputs[0]).columns() == 1)
    return BadInput(
        "it normalizes a single channel, which leaves nothing of it. Put the values that belong "
        "together on the last axis.");
  return SameShape(g, node);
}

ValueId LowerStandardize(Lowering& to, const Node& node, const TensorType& output) {
  return to.graph.EmitAll("standardize_rows", {node.inputs[0]},
                          {output, {DType::kFloat32, {2, output.rows()}}}, node.attributes)[0];
}

ValueId LowerLayerNorm(Lowering& to, const Node& node, const TensorType& output) {
  return to.graph.Emit(
      "affine", {LowerStandardize(to, node, output), node.inputs[1], node.inputs[2]}, output);
}

Values StandardizeRowsGradient(const Backward& b) {
  const Values& out = b.node.outputs;
  return {b.graph.EmitAll("standardize_rows_gradient", {b.dy[0], out[0], out[1]},
                          {b.GradientType(0), b.graph.type(out[1])}, b.node.attributes)[0]};
}

// It has 16 bits. A layer of 8 is decomposed.
IntegerResult IntegerStandardize(Lowering& to, const Node& node, ValueId output_qparams) {
  StepGraph& g = to.graph;
  const ValueId x = node.inputs[0];
  const TensorType type = g.type(x);
  const Values prepared =
      g.EmitAll(to.NameOf("prepare_standardizing"), {g.value(x).qparams, output_qparams},
                {{DType::kInt32, {portable::StandardizingSteps::kWords}},
                 {DType::kInt16, {2, portable::kInterpolatedEntries}}},
                node.attributes.With(CountAttrs{static_cast<int>(type.columns())}));
  return {g.EmitAll(to.NameOf("standardize_rows"), {x, prepared[0], prepared[1]},
                    {type, {DType::kInt32, {type.rows(), 3}}}, node.attributes)[0]};
}

// Over C channels, c / sqrt(variance + epsilon) is sqrt(C) times the centred values c at unit
// length, once they have one more channel that holds sqrt(C * epsilon). An integer l2_normalize
// keeps its sum of squares in int32, whereas an int8 variance would round quiet rows to zero.
ValueId DecomposeStandardize(ModelGraph& model, const Node& node) {
  const ValueId x = node.inputs[0];
  const Shape shape = model.shape(x);
  const auto [epsilon, centres] = node.attrs<LayerNormAttrs>();
  const auto channels = static_cast<double>(shape.back());
  const bool is_image = model.IsImage(x);
  Tensor weights({DType::kFloat32, WithRank({1, shape.back()}, is_image ? 4 : 2)});
  std::ranges::fill(weights.values<float>(), static_cast<float>(-1 / channels));
  const ValueId w =
      model.Constant(std::move(weights), is_image ? Layout::kChannelsLast : Layout::kPlain);
  const ValueId minus_mean = is_image
                                 ? MustApply(model, "conv", {x, w}, WindowAttrs{.kernel = {1, 1}})
                                 : MustApply(model, "dense", {x, w});
  const ValueId centred =
      centres ? MustApply(model, "add", {x, minus_mean}) : ScaledAlike(model, x, 1, 0);
  const ValueId extra = ScaledAlike(model, minus_mean, 0, std::sqrt(channels * epsilon));
  const ValueId unit =
      MustApply(model, "l2_normalize", {MustApply(model, "concat", {centred, extra})});
  const ValueId kept = MustApply(model, "slice", {unit},
                                 SliceAttrs{.axis = static_cast<int>(shape.size()) - 1,
                                            .size = static_cast<int>(shape.back())});
  return ScaledAlike(model, kept, std::sqrt(channels), 0);
}

ValueId DecomposeLayerNorm(ModelGraph& model, const Node& node) {
  return MustApply(model, "affine",
                   {DecomposeStandardize(model, node), node.inputs[1], node.inputs[2]});
}

ValueId DecomposeLayerNormInInt16(ModelGraph& model, const Node& node) {
  const ValueId standardized = MustApply(model, "standardize", {node.inputs[0]}, node.attributes);
  return MustApply(model, "affine", {standardized, node.inputs[1], node.inputs[2]});
}

ValueId KeepStandardize(ModelGraph& model, const Node& node) {
  return MustApply(model, node.op, node.inputs, node.attributes);
}

}  // namespace

void AddStandardizingOps(OpTable& table) {
  OpDef op = {.attributes = AttributeNames<LayerNormAttrs>(),
              .shape = StandardizedShape,
              .lower = LowerStandardize,
              .quant = QuantRule::kMapped,
              .integer = IntegerStandardize,
              .decompose = DecomposeStandardize,
              .decompose_in_int16 = KeepStandardize,
              // There, a step of the decomposition is a quarter of a standard deviation.
              .most_integer_channels = 1024,
              // With more, a sum of squares could overflow as it is rescaled.
              .most_int16_channels = 1 << 18,
              .takes_any_scales = true};
  table.ops["standardize"] = op;
  op.fixed = {{.name = "weight", .initial = 1}, {"bias"}};
  op.lower = LowerLayerNorm;
  op.decompose = DecomposeLayerNorm;
  op.decompose_in_int16 = DecomposeLayerNormInInt16;
  table.ops["layer_norm"] = op;
  table.gradients["standardize_rows"] = StandardizeRowsGradient;
}

}  // namespace octavo
