// concat joins its inputs' channels. flatten turns an image into a vector, in H, W, C order.
#include "graph/ops/ops.h"

namespace octavo {
namespace {

absl::StatusOr<Shape> ConcatShape(const Graph& g, const Node& node) {
  const Shape first = g.shape(node.inputs[0]);
  Shape y = first;
  y.back() = 0;
  for (ValueId input : node.inputs) {
    const Shape x = g.shape(input);
    if (!std::equal(x.begin(), x.end() - 1, y.begin(), y.end() - 1)) {
      return BadInput(
          "it joins shapes %s and %s, which may differ only in their channels. Pool "
          "the larger one first.",
          ToString(SampleShape(first)), ToString(SampleShape(x)));
    }
    y.back() += x.back();
  }
  return y;
}

Values ConcatGradient(const Backward& b) {
  Values slices;
  double begin = 0;
  for (int i = 0; i < std::ssize(b.node.inputs); ++i) {
    slices.push_back(b.graph.Emit("slice", {b.dy[0]}, b.GradientType(i), {{"begin", {begin}}}));
    begin += static_cast<double>(b.GradientType(i).columns());
  }
  return slices;
}

absl::StatusOr<Shape> FlattenShape(const Graph& g, const Node& node) {
  const Shape x = g.shape(node.inputs[0]);
  return Shape{x[0], Elements(SampleShape(x))};
}

ValueId LowerFlatten(Lowering& to, const Node& node, const TensorType& output) {
  return to.graph.View(node.inputs[0], output.shape);
}

Values ViewGradient(const Backward& b) { return {b.graph.View(b.dy[0], b.GradientType(0).shape)}; }

}  // namespace

void AddShapingOps(OpTable& table) {
  table.ops["concat"] = {.shape = ConcatShape, .quant = QuantRule::kSameGrid};
  table.ops["flatten"] = {
      .shape = FlattenShape, .lower = LowerFlatten, .quant = QuantRule::kSameGrid};
  table.gradients["concat"] = ConcatGradient;
  table.gradients[kView] = ViewGradient;
}

}  // namespace octavo
