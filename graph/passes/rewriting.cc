#include "graph/passes/rewriting.h"

namespace octavo {

Rewriting::Rewriting(StepGraph& step)
    : step_(step),
      nodes_(step.TakeNodes()),
      producers_(step.values().size()),
      readers_(step.values().size()) {
  for (const Node& node : nodes_) {
    for (const ValueId id : node.inputs) readers_[id].push_back(&node);
    for (const ValueId id : node.outputs) producers_[id] = &node;
  }
  for (const ValueId id : step.outputs()) readers_[id].push_back(&caller_);
}

const Node* Rewriting::SoleReader(ValueId id, std::string_view op) const {
  return readers_[id].size() == 1 && readers_[id][0]->op == op ? readers_[id][0] : nullptr;
}

const Node* Rewriting::Producer(ValueId id, std::string_view op) const {
  return producers_[id] != nullptr && producers_[id]->op == op ? producers_[id] : nullptr;
}

void Rewriting::Run(absl::FunctionRef<bool(const Node&)> replace) {
  for (const Node& node : nodes_) {
    step_.SetLayer(node.layer);
    if (!dropped_.contains(&node) && !replace(node))
      step_.EmitInto(node.op, node.inputs, node.outputs, node.attributes);
  }
  step_.EliminateDeadCode();
}

}  // namespace octavo
