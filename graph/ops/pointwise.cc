// bias(x, b), affine(x, factor, shift), clamp(x) and dropout(x).
#include "graph/ops/ops.h"

namespace octavo {
namespace {

Affine BiasAsAffine(StepGraph& /*g*/, const Node& node) { return {kNone, node.inputs[1]}; }

Affine GivenAffine(StepGraph& /*g*/, const Node& node) { return {node.inputs[1], node.inputs[2]}; }

Values BiasGradient(const Backward& b) {
  return {b.dy[0], b.graph.Emit("column_sums", {b.dy[0]}, b.GradientType(1))};
}

Values ClampGradient(const Backward& b) {
  return {b.graph.Emit("clamp_gradient", {b.dy[0], b.node.outputs[0]}, b.GradientType(0),
                       b.node.attributes)};
}

// Quantized values are kept or zeroed, and the gain goes into their scale, so
// nothing is rounded again.
ValueId LowerDropout(Lowering& to, const Node& node, const TensorType& output) {
  StepGraph& g = to.graph;
  const ValueId x = node.inputs[0], qparams = g.value(x).qparams;
  if (!to.dropout) return x;
  if (qparams == kNone) return g.Emit("dropout", {x, g.Context()}, output, node.attributes);
  const ValueId y = g.Emit("dropout", {x, g.Context(), qparams}, output, node.attributes);
  g.SetQParams(y, g.Emit("dropout_qparams", {qparams}, g.type(qparams), node.attributes));
  return y;
}

Values DropoutGradient(const Backward& b) {
  return {
      b.graph.Emit("dropout", {b.dy[0], b.node.inputs[1]}, b.GradientType(0), b.node.attributes)};
}

Values CastGradient(const Backward& b) {
  return {b.graph.Emit("cast", {b.dy[0]}, b.GradientType(0))};
}

}  // namespace

ValueId ScaledAlike(ModelGraph& model, ValueId x, double factor, double shift) {
  const auto each = [&](double value) {
    return model.Constant(
        FloatVector(std::vector(model.type(x).columns(), static_cast<float>(value))));
  };
  return MustApply(model, "affine", {x, each(factor), each(shift)});
}

void AddPointwiseOps(OpTable& table) {
  table.ops["affine"] = {.fixed = {{.name = "weight", .initial = 1}, {"bias"}},
                         .shape = SameShape,
                         .quant = QuantRule::kAffine,
                         .affine = GivenAffine};
  table.ops["bias"] = {
      .fixed = {{"bias"}}, .shape = SameShape, .quant = QuantRule::kAffine, .affine = BiasAsAffine};
  table.ops["clamp"] = {
      .attributes = AttributeNames<ClampAttrs>(), .shape = SameShape, .quant = QuantRule::kClamp};

  table.ops["dropout"] = {.attributes = AttributeNames<DropoutAttrs>(),
                          .shape = SameShape,
                          .lower = LowerDropout,
                          .quant = QuantRule::kSameQParams};
  table.ops["dropout"].passes_factors = true;
  table.gradients["bias"] = BiasGradient;
  table.gradients["clamp"] = ClampGradient;

  table.gradients["dropout"] = DropoutGradient;
  table.gradients["cast"] = CastGradient;
}

}  // namespace octavo
