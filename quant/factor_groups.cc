#include "quant/factor_groups.h"

#include <algorithm>
#include <numeric>

#include "quant/quantized_model.h"

namespace octavo {
namespace {

bool TakesFactors(const FusedLayer& layer) {
  return layer.rule() == QuantRule::kWeighted || layer.rule() == QuantRule::kAffine;
}

// A ReLU6 then stops a channel at 6 times its factor, which equalization keeps above its values.
bool ActivationPassesFactors(const FusedLayer& layer) {
  return !layer.has_activation() || layer.activation().IsReluOrRelu6();
}

// Whether a value lies from 0 to 1, as that of a gate does.
bool IsGateValue(const ModelGraph& model, ValueId id) {
  if (model.value(id).producer < 0) return false;
  const Node& node = model.producer(id);
  if (DefOf(node).quant == QuantRule::kSameQParams) return IsGateValue(model, node.inputs[0]);
  return DefOf(node).gives_probabilities || node.attrs<ClampAttrs>().high == 1;
}

// The inputs whose factors reach the layer's output.
Values Carriers(const ModelGraph& model, const FusedLayer& layer) {
  const Node& op = layer.first();
  const int64_t channels = model.type(layer.output()).columns();
  if (op.op == "mul") return {op.inputs[IsGateValue(model, op.inputs[0]) ? 1 : 0]};
  if (op.op == "flatten" || op.op == "reshape")
    return channels % model.type(op.inputs[0]).columns() == 0 ? op.inputs : Values();
  if (op.op != "mean" && op.op != "clamp" && !DefOf(op).passes_factors) return {};
  return {op.inputs.begin(), op.inputs.begin() + DefOf(op).activations};
}

class Grouping {
 public:
  explicit Grouping(const QuantizedModel& model)
      : model_(model), graph_(model.graph()), parents_(graph_.values().size()) {
    std::iota(parents_.begin(), parents_.end(), 0);
    for (const Values& ports : {graph_.inputs(), graph_.outputs()})
      pinned_.insert(ports.begin(), ports.end());
    for (const FusedLayer& layer : model.layers()) Add(layer);
  }

  std::vector<FactorGroup> Groups() const {
    std::set<ValueId> pinned_roots;
    for (const ValueId id : pinned_) pinned_roots.insert(Root(id));
    std::vector<FactorGroup> groups;
    std::map<ValueId, size_t> places;
    std::set<std::string> names;
    for (const FusedLayer& layer : model_.layers()) {
      const ValueId id = layer.output(), root = Root(id);
      const std::string name = FactorsName(layer.name());
      if (!places.contains(root) && !names.insert(name).second) pinned_roots.insert(root);
      if (pinned_roots.contains(root)) continue;
      if (places.try_emplace(root, groups.size()).second)
        groups.push_back({name, {}, graph_.type(id).columns()});
      groups[places[root]].values.push_back(id);
    }
    // Each measured value must have one channel for each factor.
    std::erase_if(groups, [&](const FactorGroup& group) {
      return std::ranges::any_of(group.values, [&](ValueId id) {
        return graph_.type(id).columns() != group.channels &&
               !model_.MakerOf(id)->only_moves_values();
      });
    });
    return groups;
  }

 private:
  void Add(const FusedLayer& layer) {
    const ValueId y = layer.output();
    const bool is_quantized = layer.form != FusedLayer::kFloat;
    if (!is_quantized || !ActivationPassesFactors(layer) || model_.DecomposedOp(y) != nullptr ||
        HasStatedRange(y))
      pinned_.insert(y);
    if (is_quantized && TakesFactors(layer)) return;
    const Values carriers = is_quantized ? Carriers(graph_, layer) : Values();
    if (carriers.empty()) pinned_.insert(y);
    for (const ValueId x : carriers) parents_[Root(x)] = Root(y);
    Values others = layer.first().inputs;
    for (const ValueId x : carriers) others.erase(std::ranges::find(others, x));
    pinned_.insert(others.begin(), others.end());
  }

  bool HasStatedRange(ValueId id) const {
    const std::string* range = model_.OwnRange(id);
    return range != nullptr && !model_.ranges().at(*range).settings.range().empty();
  }

  ValueId Root(ValueId id) const {
    while (parents_[id] != id) id = parents_[id];
    return id;
  }

  const QuantizedModel& model_;
  const ModelGraph& graph_;
  Values parents_;
  std::set<ValueId> pinned_;  // Values that must stay in their own units.
};

}  // namespace

std::vector<FactorGroup> FactorGroups(const QuantizedModel& model) {
  return Grouping(model).Groups();
}

}  // namespace octavo
