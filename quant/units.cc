#include "quant/units.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "graph/lower.h"

namespace octavo {
namespace {

constexpr char kRangeSuffix[] = ".range";

QuantRule RuleOf(const Node& node) { return Ops().ops.at(node.op).quant; }

bool FoldsInto(const Node& node, const Node& before) {
  const bool linear =
      RuleOf(before) == QuantRule::kWeighted || RuleOf(before) == QuantRule::kAffine;
  if (RuleOf(node) == QuantRule::kAffine) return linear;
  return RuleOf(node) == QuantRule::kClamp && (linear || RuleOf(before) == QuantRule::kSummed);
}

}  // namespace

std::vector<Unit> Units(const Graph& model) {
  std::vector<int> readers(model.values().size());
  for (ValueId id : model.outputs()) ++readers[id];
  for (const Node& node : model.nodes()) {
    for (ValueId id : node.inputs) ++readers[id];
  }
  std::vector<Unit> units;
  std::map<ValueId, size_t> unit_of;
  for (const Node& node : model.nodes()) {
    const ValueId x = node.inputs[0];
    const bool folds = readers[x] == 1 && unit_of.contains(x) && FoldsInto(node, model.producer(x));
    if (!folds) units.emplace_back();
    const size_t unit = folds ? unit_of[x] : units.size() - 1;
    units[unit].push_back(&node);
    unit_of[node.outputs[0]] = unit;
  }
  return units;
}

std::map<ValueId, std::string> RangeNames(const Graph& model) {
  // Values on one grid form a tree, whose root is the earliest of them.
  Values parent(model.values().size());
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](ValueId id) {
    while (parent[id] != id) id = parent[id];
    return id;
  };
  std::map<ValueId, std::string> layers = {{model.Find(kModelInput), kModelInput}};
  for (const Unit& unit : Units(model)) {
    const ValueId output = unit.back()->outputs[0];
    if (RuleOf(*unit[0]) != QuantRule::kSameGrid) {
      layers[output] = unit[0]->layer;
      continue;
    }
    for (ValueId input : unit[0]->inputs) {
      const ValueId a = root(input), b = root(output);
      parent[std::max(a, b)] = std::min(a, b);
    }
  }
  std::map<ValueId, std::string> names;
  for (const auto& [id, layer] : layers) names[id] = layers.at(root(id)) + kRangeSuffix;
  return names;
}

bool IsRangeName(const std::string& tensor) { return tensor.ends_with(kRangeSuffix); }

ValueId RangeState(Graph& step, const std::string& name) {
  return step.Named(Role::kState, name, {DType::kFloat32, {2}});
}

absl::Status CheckQuantizable(const Graph& model) {
  constexpr int64_t kMostProducts = 1 << 16;
  for (const Node& node : model.nodes()) {
    if (RuleOf(node) != QuantRule::kWeighted) continue;
    const int64_t products = Elements(SampleShape(model.shape(node.inputs[1])));
    if (products <= kMostProducts) continue;
    return BadInput(
        "model: layer %s adds %s products for each output, and an int32 sum is safe "
        "only up to %s. Pool its input first.",
        node.layer, WithCommas(products), WithCommas(kMostProducts));
  }
  return absl::OkStatus();
}

}  // namespace octavo
