// concat joins its inputs' channels. flatten turns an image into a vector, in H, W, C order.
// reshape gives each sample the attribute `shape`, in which one size may be -1. Axis i + 1 of
// transpose is its input's axis order[i].
#include <numeric>

#include "graph/ops/ops.h"
#include "graph/ops/rows.h"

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

absl::StatusOr<Shape> ReshapeShape(const Graph& g, const Node& node) {
  const Shape x = g.shape(node.inputs[0]);
  const std::vector<double>& sizes = node.attributes.entries().at("shape");
  const Shape given(sizes.begin(), sizes.end());
  Shape y = given;
  if (const auto open = std::ranges::find(y, -1); open != y.end()) {
    *open = 1;
    if (IsSane(y) && Elements(y) > 0) *open = Elements(SampleShape(x)) / Elements(y);
  }
  if (IsSane(y) && Elements(y) == Elements(SampleShape(x))) return Batched(x[0], y);
  return BadInput("its input of %s has %d values, which do not make %s. One size may be -1.",
                  ToString(SampleShape(x)), Elements(SampleShape(x)), ToString(given));
}

absl::StatusOr<Shape> TransposeShape(const Graph& g, const Node& node) {
  const Shape x = g.shape(node.inputs[0]);
  if (node.attributes.entries().at("order").size() + 1 != x.size())
    RETURN_IF_ERROR(CheckIsImage(x));
  Shape y;
  for (const int axis : AxisOrder(node)) y.push_back(x[axis]);
  return y;
}

ValueId LowerTranspose(Lowering& to, const Node& node, const TensorType& output) {
  Tensor places({DType::kInt32, Batched(1, SampleShape(to.graph.shape(node.inputs[0])))});
  std::iota(places.values<int32_t>().begin(), places.values<int32_t>().end(), 0);
  places = Transposed(places, AxisOrder(node));
  return PickRows(to.graph, "transpose", node.inputs[0], output.shape, 1,
                  {places.values<int32_t>().begin(), places.values<int32_t>().end()},
                  node.attributes);
}

Values ViewGradient(const Backward& b) { return {b.graph.View(b.dy[0], b.GradientType(0).shape)}; }

}  // namespace

std::vector<int> AxisOrder(const Node& transpose) {
  std::vector<int> order = {0};
  for (const double axis : transpose.attributes.entries().at("order"))
    order.push_back(static_cast<int>(axis));
  return order;
}

void AddShapingOps(OpTable& table) {
  table.ops["concat"] = {.shape = ConcatShape, .quant = QuantRule::kSameGrid};
  table.ops["flatten"] = {
      .shape = FlattenShape, .lower = LowerFlatten, .quant = QuantRule::kSameGrid};
  table.ops["reshape"] = {
      .shape = ReshapeShape, .lower = LowerFlatten, .quant = QuantRule::kSameGrid};
  table.ops["transpose"] = {
      .shape = TransposeShape, .lower = LowerTranspose, .quant = QuantRule::kSameGrid};
  table.gradients["concat"] = ConcatGradient;
  table.gradients[kView] = ViewGradient;
}

}  // namespace octavo
