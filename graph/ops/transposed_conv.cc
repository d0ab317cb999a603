// conv_transpose(x[N, H, W, C], w[C, kH, kW, O]). Input pixel i and tap k add to the output pixel
// i * stride + k. The attribute `pads` (top, left, bottom, right) is cut off that, or if negative
// added. It runs as a convolution over its input, spread out with zeros.
#include "graph/ops/ops.h"
#include "graph/ops/rows.h"

namespace octavo {
namespace {

Spacing SpreadOf(const Node& node) {
  const auto window = node.attrs<WindowAttrs>();
  Spacing spacing = {};
  for (int i = 0; i < 2; ++i) {
    spacing.before[i] = window.kernel[i] - 1 - window.pads[i];
    spacing.after[i] = window.kernel[i] - 1 - window.pads[2 + i];
    spacing.stride[i] = window.stride[i];
  }
  return spacing;
}

absl::StatusOr<Shape> TransposedShape(const Graph& g, const Node& node) {
  const Shape x = g.shape(node.inputs[0]), w = g.shape(node.inputs[1]);
  RETURN_IF_ERROR(CheckIsImage(x));
  const auto window = node.attrs<WindowAttrs>();
  RETURN_IF_ERROR(CheckWindow(window));
  if (w.size() != 4 || w[1] != window.kernel[0] || w[2] != window.kernel[1])
    return BadInput("its weights of %s do not fit its kernel.", ToString(w));
  if (x[3] != w[0])
    return BadInput("it has weights for %d channels, but its input has %d.", w[0], x[3]);
  const Shape spread = SpreadOf(node).Of(x);
  if (spread[1] < w[1] || spread[2] < w[2])
    return BadInput("its padding leaves no output. Use less.");
  return Shape{x[0], spread[1] - w[1] + 1, spread[2] - w[2] + 1, w[3]};
}

Node AsConv(StepGraph& g, const Node& node) {
  const Shape w = g.shape(node.inputs[1]);
  return {.op = "conv",
          .inputs = {Spaced(g, node.inputs[0], SpreadOf(node)),
                     g.Emit("turn_filters", {node.inputs[1]},
                            {DType::kFloat32, {w[3], w[1], w[2], w[0]}})},
          .attributes = WindowAttrs{.kernel = node.attrs<WindowAttrs>().kernel}};
}

ValueId LowerTransposed(Lowering& to, const Node& node, const TensorType& /*output*/) {
  return Lower(to, AsConv(to.graph, node));
}

Values TurnGradient(const Backward& b) {
  return {b.graph.Emit("turn_filters", {b.dy[0]}, b.GradientType(0))};
}

}  // namespace

void AddTransposedConvOps(OpTable& table) {
  table.ops["conv_transpose"] = {.fixed = {{"weight", FixedInput::kWeights}},
                                 .attributes = AttributeNames<WindowAttrs>(),
                                 .shape = TransposedShape,
                                 .lower = LowerTransposed,
                                 .quant = QuantRule::kWeighted,
                                 .as_conv = AsConv};
  table.gradients["turn_filters"] = TurnGradient;
}

}  // namespace octavo
