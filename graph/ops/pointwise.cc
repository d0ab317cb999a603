// bias(x, b), clamp(x), add(a, b) and dropout(x).
#include "graph/ops/ops.h"
#include "kernels/portable/grid.h"

namespace octavo {
namespace {

absl::StatusOr<Shape> SameShape(const Graph& g, const Node& node) {
  return g.shape(node.inputs[0]);
}

Affine BiasAsAffine(Graph& /*g*/, const Node& node) { return {kNone, node.inputs[1]}; }

Values BiasGradient(const Backward& b) {
  return {b.dy[0], b.graph.Emit("column_sums", {b.dy[0]}, b.GradientType(1))};
}

Values ClampGradient(const Backward& b) {
  return {b.graph.Emit("clamp_gradient", {b.dy[0], b.node.outputs[0]}, b.GradientType(0),
                       b.node.attributes)};
}

absl::StatusOr<Shape> AddShape(const Graph& g, const Node& node) {
  const Shape a = g.shape(node.inputs[0]), b = g.shape(node.inputs[1]);
  if (a == b) return a;
  return BadInput(
      "it adds shapes %s and %s, which must be equal. Match them with a 1x1 conv on "
      "one side, or use concat.",
      ToString(SampleShape(a)), ToString(SampleShape(b)));
}

Sums AddSums(Graph& g, const Node& node, const Shape& output, ValueId output_grid) {
  const ValueId a = node.inputs[0], b = node.inputs[1];
  const Values factors = g.EmitAll(
      "add_multipliers", {g.value(a).grid, g.value(b).grid, output_grid},
      {{DType::kInt32, {MultiplierTable::kRows, output.back()}}, {DType::kInt32, {2, 3}}});
  return {g.Emit("add_sums", {a, b, factors[1]}, {DType::kInt32, output}), factors[0]};
}

Values AddGradient(const Backward& b) { return {b.dy[0], b.dy[0]}; }

// Codes are kept or zeroed, and the gain goes into their grid, so nothing is rounded again.
ValueId LowerDropout(Lowering& to, const Node& node, const TensorType& output) {
  Graph& g = to.graph;
  const ValueId x = node.inputs[0], grid = g.value(x).grid;
  if (!to.dropout) return x;
  if (grid == kNone) return g.Emit("dropout", {x, g.Context()}, output, node.attributes);
  const ValueId y = g.Emit("dropout", {x, g.Context(), grid}, output, node.attributes);
  g.SetGrid(y, g.Emit("dropout_grid", {grid}, g.type(grid), node.attributes));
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

void AddPointwiseOps(OpTable& table) {
  table.ops["bias"] = {.shape = SameShape, .quant = QuantRule::kAffine, .affine = BiasAsAffine};
  table.ops["clamp"] = {.shape = SameShape, .quant = QuantRule::kClamp};
  table.ops["add"] = {.shape = AddShape, .quant = QuantRule::kSummed, .sums = AddSums};
  table.ops["dropout"] = {.shape = SameShape, .lower = LowerDropout, .quant = QuantRule::kSameGrid};
  table.gradients["bias"] = BiasGradient;
  table.gradients["clamp"] = ClampGradient;
  table.gradients["add"] = table.gradients["add_sums"] = AddGradient;
  table.gradients["dropout"] = DropoutGradient;
  table.gradients["cast"] = CastGradient;
}

}  // namespace octavo
