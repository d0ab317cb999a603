#include "quant/units.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/text.h"
#include "graph/passes/lower.h"

namespace octavo {
namespace {

constexpr char kRangeSuffix[] = ".range";

QuantRule RuleOf(const Node& node) {
  return IsLeftInFloat(node) ? QuantRule::kFloatOnly : DefOf(node).quant;
}

bool HasFixedGrid(const Node& node, const Target& target) {
  return !target.qdq && !IsLeftInFloat(node) && DefOf(node).fixed_grid;
}

std::vector<int> ReaderCounts(const Graph& model) {
  std::vector<int> readers(model.values().size());
  for (ValueId id : model.outputs()) ++readers[id];
  for (const Node& node : model.nodes()) {
    for (ValueId id : node.inputs) ++readers[id];
  }
  return readers;
}

// For each addition, the first of its inputs that is a convolution's sums and nothing else's input.
std::set<ValueId> ResidualBranches(const Graph& model) {
  const std::vector<int> readers = ReaderCounts(model);
  std::set<ValueId> sums, branches;
  for (const Unit& unit : Units(model)) {
    const Node& first = *unit[0];
    const ValueId output = unit.back()->outputs[0];
    if (IsLeftInFloat(first)) continue;
    if (first.op == "conv" && RuleOf(*unit.back()) != QuantRule::kClamp && readers[output] == 1)
      sums.insert(output);
    const auto branch = std::ranges::find_if(first.inputs, [&](ValueId x) {
      return sums.contains(x) && model.shape(x) == model.shape(output);
    });
    if (first.op == "add" && branch != first.inputs.end()) branches.insert(*branch);
  }
  return branches;
}

bool FoldsInto(const Node& node, const Node& before) {
  const bool linear =
      RuleOf(before) == QuantRule::kWeighted || RuleOf(before) == QuantRule::kAffine;
  if (RuleOf(node) == QuantRule::kAffine) return linear;
  return RuleOf(node) == QuantRule::kClamp && (linear || RuleOf(before) == QuantRule::kSummed);
}

}  // namespace

void MarkFloatLayers(Graph& model, const pb::Quantization& quantization) {
  const Scheme scheme = {.job = quantization};
  for (int index = 0; index < std::ssize(model.nodes()); ++index) {
    Node node = model.nodes()[index];
    if (!scheme.SettingsFor({node.layer}).float_()) continue;
    node.attributes.Set(kFloatMark, {1});
    model.Replace(index, std::move(node));
  }
}

bool IsLeftInFloat(const Node& node) { return node.attributes.Has(kFloatMark); }

bool ReadsRealInput(const Graph& model) {
  return std::ranges::any_of(model.nodes(), [&](const Node& node) {
    return IsLeftInFloat(node) && std::ranges::count(node.inputs, model.Find(kModelInput)) > 0;
  });
}

bool RunsBetweenRoundings(const Node& node, const Target& target) {
  const bool moves = RuleOf(node) == QuantRule::kSameGrid && !DefOf(node).averages;
  return target.qdq && !IsLeftInFloat(node) && RuleOf(node) != QuantRule::kWeighted && !moves;
}

std::vector<Unit> Units(const Graph& model) {
  const std::vector<int> readers = ReaderCounts(model);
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

std::map<ValueId, std::string> RangeNames(const Graph& model, const Target& target) {
  // Values on one grid form a tree, whose root is the earliest of them.
  Values parent(model.values().size());
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](ValueId id) {
    while (parent[id] != id) id = parent[id];
    return id;
  };
  std::set<ValueId> read_as_codes;
  for (const Node& node : model.nodes()) {
    if (!IsLeftInFloat(node)) read_as_codes.insert(node.inputs.begin(), node.inputs.end());
  }
  std::map<ValueId, std::string> layers = {{model.Find(kModelInput), kModelInput}};
  for (const Unit& unit : Units(model)) {
    const ValueId output = unit.back()->outputs[0];
    if (RuleOf(*unit[0]) != QuantRule::kSameGrid || RunsBetweenRoundings(*unit[0], target)) {
      if (!IsLeftInFloat(*unit[0]) || read_as_codes.contains(output))
        layers[output] = unit[0]->layer;
      continue;
    }
    for (ValueId input : unit[0]->inputs) {
      const ValueId a = root(input), b = root(output);
      parent[std::max(a, b)] = std::min(a, b);
    }
  }
  for (const ValueId branch : target.symmetric ? ResidualBranches(model) : std::set<ValueId>())
    layers.erase(branch);
  std::map<ValueId, int> sharers;
  for (const auto& [id, layer] : layers) ++sharers[root(id)];
  std::erase_if(layers, [&](const auto& entry) {
    const bool computed = model.value(entry.first).producer >= 0;
    return computed && HasFixedGrid(model.producer(entry.first), target) &&
           sharers[root(entry.first)] == 1;
  });
  // A layer's later ranges are told from its first by their ops.
  std::set<std::string> taken;
  for (auto& [id, name] : layers) {
    while (!taken.insert(name).second) name += "." + model.producer(id).op;
  }
  std::map<ValueId, std::string> names;
  for (const auto& [id, layer] : layers) names[id] = layers.at(root(id)) + kRangeSuffix;
  return names;
}

std::map<std::string, pb::Quantization::Settings> RangeSettings(const Graph& model,
                                                                const Scheme& scheme) {
  std::map<std::string, std::vector<std::string>> layers;
  const std::map<ValueId, std::string> names = RangeNames(model, scheme.target);
  layers[names.at(model.Find(kModelInput))] = {kModelInput};
  for (const Unit& unit : Units(model)) {
    const auto name = names.find(unit.back()->outputs[0]);
    if (name == names.end()) continue;
    for (const Node* node : unit) layers[name->second].push_back(node->layer);
  }
  std::map<std::string, pb::Quantization::Settings> settings;
  for (const auto& [range, sharers] : layers) settings[range] = scheme.SettingsFor(sharers);
  return settings;
}

bool IsRangeName(const std::string& tensor) {
  return tensor.ends_with(kRangeSuffix) && !IsRunState(tensor);
}

ValueId RangeState(Graph& step, const std::string& name) {
  return step.Named(Role::kState, name, {DType::kFloat32, {2}});
}

absl::Status CheckQuantizable(const Graph& model, const Target& target) {
  constexpr int64_t kMostProducts = 1 << 16;
  for (const Node& node : model.nodes()) {
    if (RuleOf(node) == QuantRule::kFloatOnly && !IsLeftInFloat(node)) {
      return BadInput(
          "model: layer %s is the op %s, which has no integer form. Leave it in float: --set "
          "'quantization.layers.\"%s\".float=true'",
          node.layer, node.op, node.layer);
    }
    const int64_t channels = model.type(node.outputs[0]).columns();
    if (!target.qdq && !IsLeftInFloat(node) && channels > DefOf(node).most_integer_channels) {
      return BadInput(
          "model: layer %s takes a %s over %s, and the integer form is safe only up to %s. Leave "
          "it out, and apply it to the model's output.",
          node.layer, node.op, Counted(channels, "channel"),
          WithCommas(DefOf(node).most_integer_channels));
    }
    if (RuleOf(node) != QuantRule::kWeighted) continue;
    const int64_t products = model.type(node.inputs[1]).elements() / channels;
    if (products <= kMostProducts) continue;
    return BadInput(
        "model: layer %s adds %s products for each output, and an int32 sum is safe "
        "only up to %s. Pool its input first.",
        node.layer, WithCommas(products), WithCommas(kMostProducts));
  }
  return absl::OkStatus();
}

}  // namespace octavo
