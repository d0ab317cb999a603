// concat joins its inputs' channels, and slice takes a part of one axis. flatten turns a sample
// into a vector, in the order of its axes. reshape and transpose keep the batch first.
#include <algorithm>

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
  int begin = 0;
  for (int i = 0; i < std::ssize(b.node.inputs); ++i) {
    slices.push_back(b.graph.Emit("slice", {b.dy[0]}, b.GradientType(i), ColumnAttrs{begin}));
    begin += static_cast<int>(b.GradientType(i).columns());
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
  const Shape given = node.attrs<ReshapeAttrs>().shape;
  if (given.empty() || std::ssize(given) >= kMaxRank)
    return BadInput("its shape has %d sizes. Give from 1 to %d.", given.size(), kMaxRank - 1);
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
  const std::vector<int> order = node.attrs<TransposeAttrs>().WithBatch();
  if (std::ranges::is_permutation(order, ChannelsFirstOrder(Layout::kPlain, x.size())))
    return Permuted(x, order);
  if (order.size() == 4) RETURN_IF_ERROR(CheckIsImage(x));
  return BadInput("it must name each axis of its input of %s once.", ToString(SampleShape(x)));
}

ValueId LowerTranspose(Lowering& to, const Node& node, const TensorType& output) {
  return to.graph.EmitMove("transpose", node.inputs, output.shape, node.attributes);
}

Values TransposeGradient(const Backward& b) {
  const std::vector<int> back = InverseOrder(b.node.attrs<TransposeAttrs>().WithBatch());
  return {b.graph.Emit("transpose", {b.dy[0]}, b.GradientType(0),
                       TransposeAttrs{{back.begin() + 1, back.end()}})};
}

absl::StatusOr<Shape> SliceShape(const Graph& g, const Node& node) {
  Shape shape = g.shape(node.inputs[0]);
  const auto [axis, begin, size] = node.attrs<SliceAttrs>();
  if (axis < 1 || axis >= std::ssize(shape))
    return BadInput("its input of %s lacks the axis that it cuts.", ToString(SampleShape(shape)));
  if (begin < 0 || size < 1 || begin > shape[axis] - size) {
    return BadInput("it takes %d values from place %d on, of an axis of %d. Take fewer.", size,
                    begin, shape[axis]);
  }
  shape[axis] = size;
  return shape;
}

// The kernel copies columns, so the axis and those after it are seen as one.
ValueId LowerSlice(Lowering& to, const Node& node, const TensorType& output) {
  StepGraph& g = to.graph;
  const Shape whole = g.shape(node.inputs[0]);
  const auto [axis, begin, size] = node.attrs<SliceAttrs>();
  const int64_t rows = Elements({whole.begin(), whole.begin() + axis}),
                inner = Elements({whole.begin() + axis + 1, whole.end()});
  const ValueId part =
      g.EmitMove("slice", {g.View(node.inputs[0], {rows, whole[axis] * inner})},
                 {rows, size * inner}, ColumnAttrs{static_cast<int>(begin * inner)});
  return g.View(part, output.shape);
}

Values SliceGradient(const Backward& b) {
  return {b.graph.Emit("slice_gradient", {b.dy[0]}, b.GradientType(0), b.node.attributes)};
}

Values ViewGradient(const Backward& b) { return {b.graph.View(b.dy[0], b.GradientType(0).shape)}; }

}  // namespace

void AddShapingOps(OpTable& table) {
  table.ops["concat"] = {
      .activations = OpDef::kAnyNumber, .shape = ConcatShape, .quant = QuantRule::kSameQParams};
  table.ops["flatten"] = {
      .shape = FlattenShape, .lower = LowerFlatten, .quant = QuantRule::kSameQParams};
  table.ops["reshape"] = {.attributes = AttributeNames<ReshapeAttrs>(),
                          .shape = ReshapeShape,
                          .lower = LowerFlatten,
                          .quant = QuantRule::kSameQParams};
  table.ops["transpose"] = {.attributes = AttributeNames<TransposeAttrs>(),
                            .shape = TransposeShape,
                            .lower = LowerTranspose,
                            .quant = QuantRule::kSameQParams};
  table.ops["slice"] = {.attributes = AttributeNames<SliceAttrs>(),
                        .shape = SliceShape,
                        .lower = LowerSlice,
                        .quant = QuantRule::kSameQParams};
  table.gradients["slice"] = SliceGradient;
  table.gradients["transpose"] = TransposeGradient;
  table.gradients["concat"] = ConcatGradient;
  table.gradients[kView] = ViewGradient;
}

}  // namespace octavo
