// concat joins its inputs along one axis, slice takes a part of one, and gather any places of one.
// flatten turns a sample into a vector, in the order of its axes. reshape and transpose keep the
// batch first.
#include <algorithm>

#include "graph/ops/ops.h"
#include "graph/ops/rows.h"

namespace octavo {
namespace {

// The axes before `axis` as rows, and the others as columns.
Shape AsColumnsFrom(const Shape& shape, int axis) {
  return {Elements({shape.begin(), shape.begin() + axis}),
          Elements({shape.begin() + axis, shape.end()})};
}

absl::StatusOr<Shape> ConcatShape(const Graph& g, const Node& node) {
  const Shape first = g.shape(node.inputs[0]);
  const int axis = node.attrs<ConcatAttrs>().AxisOf(first);
  if (axis < 1 || axis >= std::ssize(first))
    return BadInput("its input of %s lacks the axis that it joins.", ToString(SampleShape(first)));
  Shape y = first;
  y[axis] = 0;
  for (ValueId input : node.inputs) {
    const Shape x = g.shape(input);
    Shape alike = first;
    if (x.size() == first.size()) alike[axis] = x[axis];
    if (x != alike) {
      return BadInput(
          "it joins shapes %s and %s, which may differ only %s. Pool the larger one first.",
          ToString(SampleShape(first)), ToString(SampleShape(x)),
          axis + 1 == std::ssize(first) ? "in their channels" : "along its axis");
    }
    y[axis] += x[axis];
  }
  return y;
}

// The kernel joins columns, so the axis and those after it are seen as one.
ValueId LowerConcat(Lowering& to, const Node& node, const TensorType& output) {
  StepGraph& g = to.graph;
  const int axis = node.attrs<ConcatAttrs>().AxisOf(output.shape);
  if (axis + 1 == std::ssize(output.shape)) return g.Emit("concat", node.inputs, output);
  Values parts = node.inputs;
  for (ValueId& x : parts) x = g.View(x, AsColumnsFrom(g.shape(x), axis));
  return g.View(g.EmitMove("concat", parts, AsColumnsFrom(output.shape, axis)), output.shape);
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

absl::StatusOr<Shape> GatherShape(const Graph& g, const Node& node) {
  Shape shape = g.shape(node.inputs[0]);
  const auto [axis, indices] = node.attrs<GatherAttrs>();
  if (axis < 1 || axis >= std::ssize(shape))
    return BadInput("its input of %s lacks the axis that it picks from.",
                    ToString(SampleShape(shape)));
  if (indices.empty() || std::ranges::min(indices) < 0 || std::ranges::max(indices) >= shape[axis])
    return BadInput("its indices must be from 0 to %d.", shape[axis] - 1);
  shape[axis] = std::ssize(indices);
  return shape;
}

ValueId LowerGather(Lowering& to, const Node& node, const TensorType& output) {
  StepGraph& g = to.graph;
  const auto [axis, indices] = node.attrs<GatherAttrs>();
  const ValueId rows = g.View(node.inputs[0], AsColumnsFrom(g.shape(node.inputs[0]), axis));
  const int64_t width = Elements({output.shape.begin() + axis + 1, output.shape.end()});
  return g.View(PickRows(g, rows, AsColumnsFrom(output.shape, axis), width, indices), output.shape);
}

Values ViewGradient(const Backward& b) { return {b.graph.View(b.dy[0], b.GradientType(0).shape)}; }

}  // namespace

void AddShapingOps(OpTable& table) {
  table.ops["concat"] = {.activations = OpDef::kAnyNumber,
                         .attributes = AttributeNames<ConcatAttrs>(),
                         .shape = ConcatShape,
                         .lower = LowerConcat,
                         .quant = QuantRule::kSameQParams};
  table.ops["gather"] = {.attributes = AttributeNames<GatherAttrs>(),
                         .shape = GatherShape,
                         .lower = LowerGather,
                         .quant = QuantRule::kSameQParams};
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
