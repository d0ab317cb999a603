#include "quant/gates.h"

#include <algorithm>

#include "graph/ops/op.h"
#include "graph/ops/ops.h"

namespace octavo {

bool IsGate(const ModelGraph& model, const Node& node) {
  const auto multiplies_input = [&](const Node& other) {
    return other.op == "mul" &&
           std::ranges::is_permutation(other.inputs, Values{node.inputs[0], node.outputs[0]});
  };
  return node.op == "hard_swish" ||
         (node.op == "sigmoid" && std::ranges::any_of(model.nodes(), multiplies_input));
}

ValueId SplitGate(ModelGraph& model, const Node& node) {
  if (node.op != "sigmoid") return DefOf(node).decompose(model, node);
  return MustApply(model, "sigmoid", {ScaledAlike(model, node.inputs[0], 1, 0)});
}

}  // namespace octavo
