// add(a, b) and mul(a, b). Axes of size 1 repeat, and a tensor with fewer axes gets
// more of those after the batch, so that a vector counts as an image of one pixel.
#include "graph/ops/ops.h"

namespace octavo {
namespace {

// The shape that both can be broadcast to, if there is one.
std::optional<Shape> CommonShape(const Shape& first, const Shape& second) {
  Shape common = WithRank(first, second.size());
  const Shape other = WithRank(second, first.size());
  for (size_t i = 1; i < common.size(); ++i) {
    if (common[i] != other[i] && common[i] != 1 && other[i] != 1) return std::nullopt;
    common[i] = std::max(common[i], other[i]);
  }
  return common;
}

ValueId Broadcast(StepGraph& g, ValueId x, const Shape& shape) {
  x = g.View(x, WithRank(g.shape(x), shape.size()));
  return g.shape(x) == shape ? x : g.EmitMove("broadcast", {x}, shape);
}

Values BroadcastGradient(const Backward& b) {
  return {b.graph.Emit("broadcast_gradient", {b.dy[0]}, b.GradientType(0))};
}

absl::StatusOr<Shape> BinaryShape(const Graph& g, const Node& node) {
  const Shape a = g.shape(node.inputs[0]), b = g.shape(node.inputs[1]);
  if (const std::optional<Shape> common = CommonShape(a, b)) return *common;
  return BadInput(
      "it %s shapes %s and %s, which must be equal but for sizes of 1. Match them with a 1x1 conv "
      "on one of them, or use concat.",
      node.op == "add" ? "adds" : "multiplies", ToString(SampleShape(a)), ToString(SampleShape(b)));
}

Values BothBroadcast(StepGraph& g, const Node& node, const Shape& shape) {
  return {Broadcast(g, node.inputs[0], shape), Broadcast(g, node.inputs[1], shape)};
}

ValueId LowerBinary(Lowering& to, const Node& node, const TensorType& output) {
  return to.graph.Emit(node.op, BothBroadcast(to.graph, node, output.shape), output);
}

Accumulators AddAccumulators(Lowering& to, const Node& node, const Shape& output,
                             ValueId output_qparams) {
  StepGraph& g = to.graph;
  const Values in = BothBroadcast(g, node, output);
  const Values factors =
      g.EmitAll(to.NameOf("add_multipliers"),
                {g.value(in[0]).qparams, g.value(in[1]).qparams, output_qparams},
                {MultipliersFor(output), {DType::kInt32, {2, 3}}}, WidthOf(g.type(in[0]).dtype));
  return {g.Emit("add_accumulators", {in[0], in[1], factors[1]}, {DType::kInt32, output}),
          factors[0]};
}

Accumulators MulAccumulators(Lowering& to, const Node& node, const Shape& output,
                             ValueId output_qparams) {
  StepGraph& g = to.graph;
  const Values in = BothBroadcast(g, node, output);
  const ValueId a = g.value(in[0]).qparams, b = g.value(in[1]).qparams;
  return {g.Emit("mul_accumulators", {in[0], in[1], a, b}, {DType::kInt32, output}),
          g.Emit(to.NameOf("mul_multipliers"), {a, b, output_qparams}, MultipliersFor(output)),
          to.is_for_xnnpack()};
}

Values AddGradient(const Backward& b) { return {b.dy[0], b.dy[0]}; }

Values MulGradient(const Backward& b) {
  const Values& in = b.node.inputs;
  const auto times = [&](int i) {
    const ValueId factor = b.node.op == "mul"
                               ? in[i]
                               : b.graph.Emit("dequantize", {in[i], in[2 + i]}, b.GradientType(i));
    return b.graph.Emit("mul", {b.dy[0], factor}, b.GradientType(i));
  };
  return {times(1), times(0)};
}

}  // namespace

void AddBinaryOps(OpTable& table) {
  table.ops["add"] = {.activations = 2,
                      .shape = BinaryShape,
                      .lower = LowerBinary,
                      .quant = QuantRule::kAccumulated,
                      .accumulators = AddAccumulators,
                      .passes_factors = true};
  table.ops["mul"] = {.activations = 2,
                      .shape = BinaryShape,
                      .lower = LowerBinary,
                      .quant = QuantRule::kAccumulated,
                      .accumulators = MulAccumulators,
                      .multiplies = true};
  table.gradients["broadcast"] = BroadcastGradient;
  table.gradients["add"] = table.gradients["add_accumulators"] = AddGradient;
  table.gradients["mul"] = table.gradients["mul_accumulators"] = MulGradient;
}

}  // namespace octavo
