// For a pass that goes through a step's nodes and emits others in their place.
#pragma once

#include <set>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "graph/ir/step_graph.h"

namespace octavo {

class Rewriting {
 public:
  // Takes the nodes out of `step`. The questions below are about those.
  explicit Rewriting(StepGraph& step);

  const std::vector<Node>& nodes() const { return nodes_; }
  // An output of the step has a reader whose op is empty.
  const std::vector<const Node*>& Readers(ValueId id) const { return readers_[id]; }
  // These two are null unless there is such a node with that op.
  const Node* SoleReader(ValueId id, std::string_view op) const;
  const Node* Producer(ValueId id, std::string_view op) const;

  // Leaves out a node whose work another has taken over. One that only makes computed values
  // needs no call: it goes when nothing reads them.
  void Drop(const Node& node) { dropped_.insert(&node); }

  // Calls `replace` for each node in turn, and keeps the node if that returns false.
  void Run(absl::FunctionRef<bool(const Node&)> replace);

 private:
  StepGraph& step_;
  std::vector<Node> nodes_;
  std::vector<const Node*> producers_;             // Per value.
  std::vector<std::vector<const Node*>> readers_;  // Per value.
  std::set<const Node*> dropped_;
  Node caller_;
};

}  // namespace octavo
