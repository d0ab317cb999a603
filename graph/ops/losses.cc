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

}  // namespace

ValueId CrossEntropy(Graph& graph, ValueId logits, ValueId labels, double smoothing) {
  const TensorType each = {DType::kFloat32, {graph.shape(logits)[0]}};
  return graph.EmitAll("cross_entropy", {logits, labels}, {each, each},
                       {{"smoothing", {smoothing}}})[0];
}

void AddLossGradients(OpTable& table) { table.gradients["cross_entropy"] = CrossEntropyGradient; }

}  // namespace octavo
