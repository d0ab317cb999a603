#include "quant/gates.h"

#include <algorithm>

#include "graph/ops/op.h"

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
  const ValueId x = node.inputs[0];
  const auto scaled = [&](float factor, float shift) {
    const int64_t channels = model.type(x).columns();
    return MustApply(model, "affine",
                     {x, model.Constant(FloatVector(std::vector(channels, factor))),
                      model.Constant(FloatVector(std::vector(channels, shift)))});
  };
  if (node.op == "sigmoid") return MustApply(model, "sigmoid", {scaled(1, 0)});
  return MustApply(model, "mul",
                   {x, MustApply(model, "clamp", {scaled(1.0F / 6, 0.5F)}, ClampAttrs{0, 1})});
}

}  // namespace octavo
