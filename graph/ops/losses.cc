#include "graph/ops/losses.h"

#include "graph/ops/ops.h"

namespace octavo {
namespace {

Values CrossEntropyGradient(const Backward& b) {
  const Node& node = b.node;
  return {b.graph.Emit("cross_entropy_gradient",
                       {node.inputs[0], node.inputs[1], node.outputs[1], b.dy[0]},
                       b.GradientType(0), node.attributes)};
}

// For a loss of outputs and labels, whose gradient kernel is named after it.
Values PlainLossGradient(const Backward& b) {
  return {b.graph.Emit(b.node.op + "_gradient", {b.node.inputs[0], b.node.inputs[1], b.dy[0]},
                       b.GradientType(0))};
}

Values WeighGradient(const Backward& b) {
  return {b.graph.Emit("weigh", {b.dy[0], b.node.inputs[1], b.node.inputs[2]}, b.GradientType(0))};
}

}  // namespace

ValueId CrossEntropy(Graph& graph, ValueId logits, ValueId labels, double smoothing) {
  const TensorType each = {DType::kFloat32, {graph.shape(logits)[0]}};
  return graph.EmitAll("cross_entropy", {logits, labels}, {each, each},
                       {{"smoothing", {smoothing}}})[0];
}

ValueId BinaryCrossEntropy(Graph& graph, ValueId logits, ValueId labels) {
  return graph.Emit("binary_cross_entropy", {logits, labels}, Floats(graph.type(logits).rows()));
}

ValueId SquaredError(Graph& graph, ValueId values, ValueId labels) {
  return graph.Emit("squared_error", {values, labels}, graph.type(labels));
}

ValueId WeighLosses(Graph& graph, ValueId losses, ValueId labels,
                    const std::vector<float>& weights) {
  if (weights.empty()) return losses;
  return graph.Emit("weigh", {losses, labels, graph.Constant(FloatVector(weights))},
                    graph.type(losses));
}

void AddLossGradients(OpTable& table) {
  table.gradients["cross_entropy"] = CrossEntropyGradient;
  table.gradients["binary_cross_entropy"] = table.gradients["squared_error"] = PlainLossGradient;
  table.gradients["weigh"] = WeighGradient;
}

}  // namespace octavo
