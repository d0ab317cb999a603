#include "graph/passes/differentiate.h"

#include <algorithm>

#include "graph/ops/op.h"

namespace octavo {
namespace {

// Per value: whether it is computed from one of `sources`.
std::vector<bool> Downstream(const StepGraph& graph, const Values& sources) {
  std::vector<bool> reached(graph.values().size());
  for (ValueId id : sources) reached[id] = true;
  for (const Node& node : graph.nodes()) {
    if (node.phase == Phase::kUpdate) continue;
    if (std::ranges::none_of(node.inputs, [&](ValueId id) { return reached[id]; })) continue;
    for (ValueId id : node.outputs) reached[id] = true;
  }
  return reached;
}

}  // namespace

std::map<ValueId, ValueId> Differentiate(StepGraph& graph, ValueId output, ValueId seed,
                                         const Values& wanted, DType integer_gradients) {
  const std::vector<bool> matters = Downstream(graph, wanted);
  Values gradients(graph.values().size(), kNone);
  if (matters[output]) gradients[output] = seed;
  const auto add_to = [&](ValueId id, ValueId part) {
    if (part == kNone || !matters[id]) return;
    if (graph.value(id).phase == Phase::kPrepare && graph.value(part).phase == Phase::kMicroBatch) {
      part = graph.SumOverBatch(part);
    }
    ValueId& sum = gradients[id];
    sum = sum == kNone ? part : graph.Emit("add", {sum, part}, graph.type(part));
  };

  for (int64_t index = std::ssize(graph.nodes()) - 1; index >= 0; --index) {
    const Node node = graph.nodes()[index];
    Backward backward = {graph, node, {}, integer_gradients};
    for (ValueId id : node.outputs) backward.dy.push_back(gradients[id]);
    if (std::ranges::count(backward.dy, kNone) == std::ssize(backward.dy) ||
        std::ranges::none_of(node.inputs, [&](ValueId id) { return matters[id]; }))
      continue;
    graph.SetLayer(node.layer);
    const Values parts = Ops().gradients.at(Family(node.op))(backward);
    for (size_t i = 0; i < parts.size(); ++i) add_to(node.inputs[i], parts[i]);
  }

  std::map<ValueId, ValueId> found;
  for (ValueId id : wanted) {
    if (gradients[id] != kNone) found[id] = gradients[id];
  }
  return found;
}

}  // namespace octavo
