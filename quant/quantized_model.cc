#include "quant/quantized_model.h"

#include <algorithm>
#include <numeric>

namespace octavo {
namespace {

constexpr char kRangeSuffix[] = ".range";

bool OnlyMovesValues(const FusedLayer& layer) {
  return layer.form == FusedLayer::kInteger && layer.rule() == QuantRule::kSameQParams;
}

bool HasFixedParams(const FusedLayer& layer) {
  return layer.form == FusedLayer::kInteger && DefOf(layer.first()).fixed_qparams;
}

// TensorRT adds a skip connection to a convolution's accumulators, which are not rounded first.
// For each addition, this has the first input that can be such accumulators.
std::set<ValueId> ResidualBranches(const ModelGraph& model, const std::vector<FusedLayer>& layers) {
  const std::vector<int> readers = ReaderCounts(model);
  std::set<ValueId> candidates, branches;
  for (const FusedLayer& layer : layers) {
    const Node& first = layer.first();
    if (layer.form == FusedLayer::kFloat) continue;
    if (first.op == "conv" && !layer.has_activation() && readers[layer.output()] == 1)
      candidates.insert(layer.output());
    const auto branch = std::ranges::find_if(first.inputs, [&](ValueId x) {
      return candidates.contains(x) && model.shape(x) == model.shape(layer.output());
    });
    if (first.op == "add" && branch != first.inputs.end()) branches.insert(*branch);
  }
  return branches;
}

// For each value, the earliest of those that must have the same scale and zero point.
Values EarliestSharers(const ModelGraph& model, const std::vector<FusedLayer>& layers) {
  Values parent(model.values().size());
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](ValueId id) {
    while (parent[id] != id) id = parent[id];
    return id;
  };
  for (const FusedLayer& layer : layers) {
    for (const ValueId input : OnlyMovesValues(layer) ? layer.first().inputs : Values()) {
      const ValueId a = root(input), b = root(layer.output());
      parent[std::max(a, b)] = std::min(a, b);
    }
  }
  for (ValueId& id : parent) id = root(id);
  return parent;
}

}  // namespace

QuantizedModel::QuantizedModel(const ModelGraph& model, Scheme scheme)
    : scheme_(std::move(scheme)) {
  DecomposeOps(model);
  layers_ = FuseLayers(graph_, scheme_);
  for (const FusedLayer& layer : layers_) {
    const bool is_float = layer.form == FusedLayer::kFloat;
    (is_float ? read_in_float_ : read_quantized_)
        .insert(layer.first().inputs.begin(), layer.first().inputs.end());
    if (is_float) made_in_float_.insert(layer.output());
  }
  AssignRanges();
  for (const FusedLayer& layer : layers_) {
    if (OnlyMovesValues(layer))
      (specs_[layer.output()] = specs_.at(layer.first().inputs[0])).inherited = true;
  }
}

void QuantizedModel::DecomposeOps(const ModelGraph& model) {
  Values ids(model.values().size(), kNone);
  const auto copy = [&](ValueId id) {
    if (ids[id] == kNone) ids[id] = graph_.AddValue(model.value(id));
    return ids[id];
  };
  for (const ValueId input : model.inputs()) copy(input);
  for (Node node : model.nodes()) {
    const ValueId output = node.outputs[0];
    for (ValueId& id : node.inputs) id = copy(id);
    const auto row = target().ops->find(node.op);
    if (row != target().ops->end() && row->second.kind == OpSupport::kDecomposed) {
      graph_.SetLayer(node.layer);
      const auto first = static_cast<ValueId>(graph_.values().size());
      ids[output] = DefOf(node).decompose(graph_, node);
      for (ValueId inner = first; inner < ids[output]; ++inner) decomposed_ops_[inner] = node.op;
    } else {
      node.outputs = {copy(output)};
      graph_.AddCopy(std::move(node));
    }
  }
  for (const ValueId output : model.outputs()) graph_.AddOutput(ids[output]);
}

const std::string* QuantizedModel::DecomposedOp(ValueId id) const {
  const auto entry = decomposed_ops_.find(id);
  return entry == decomposed_ops_.end() ? nullptr : &entry->second;
}

std::string QuantizedModel::NameOf(const FusedLayer& layer) const {
  return DecomposedOp(layer.output()) == nullptr ? layer.name()
                                                 : layer.name() + ".inner." + layer.first().op;
}

// The values that are rounded where they are made, with their layers, or null for an input. The
// output of a float layer is rounded only if another kind of layer reads it.
std::map<ValueId, const FusedLayer*> QuantizedModel::RoundedValues() const {
  std::map<ValueId, const FusedLayer*> rounded;
  for (const ValueId input : graph_.inputs()) rounded[input] = nullptr;
  for (const FusedLayer& layer : layers_) {
    if (layer.form == FusedLayer::kFloat ? IsReadQuantized(layer.output())
                                         : !OnlyMovesValues(layer))
      rounded[layer.output()] = &layer;
  }
  for (const ValueId branch :
       target().symmetric ? ResidualBranches(graph_, layers_) : std::set<ValueId>())
    rounded.erase(branch);
  return rounded;
}

// A range is named after the layer of its earliest value, and these names are in checkpoints.
void QuantizedModel::AssignRanges() {
  const std::map<ValueId, const FusedLayer*> rounded = RoundedValues();
  const Values earliest = EarliestSharers(graph_, layers_);
  std::map<ValueId, int> sharers;
  for (const auto& [id, layer] : rounded) ++sharers[earliest[id]];
  std::map<ValueId, std::string> names;
  std::set<std::string> taken;
  std::map<std::string, std::vector<std::string>> covered_layers;  // By range.
  for (const auto& [id, layer] : rounded) {
    QuantSpec& spec = specs_[id];
    if (layer != nullptr && HasFixedParams(*layer) && sharers[earliest[id]] == 1) continue;
    std::string& name = names[id] = layer != nullptr ? NameOf(*layer) : graph_.value(id).name;
    // A layer's later ranges are told from its first by their ops.
    while (!taken.insert(name).second) name += "." + graph_.producer(id).op;
    spec.range = names.at(earliest[id]) + kRangeSuffix;
    ranges_[spec.range].values.push_back(id);
    if (layer == nullptr) {
      covered_layers[spec.range].push_back(name);
    } else {
      for (const Node& node : layer->ops) covered_layers[spec.range].push_back(node.layer);
    }
  }
  for (auto& [name, range] : ranges_) range.settings = scheme_.SettingsFor(covered_layers.at(name));
}

const QuantSpec* QuantizedModel::SpecOf(ValueId id) const {
  const auto entry = specs_.find(id);
  return entry == specs_.end() ? nullptr : &entry->second;
}

const std::string* QuantizedModel::OwnRange(ValueId id) const {
  const QuantSpec* spec = SpecOf(id);
  return spec == nullptr || spec->inherited || spec->range.empty() ? nullptr : &spec->range;
}

bool IsRangeName(const std::string& tensor) {
  return tensor.ends_with(kRangeSuffix) && !IsRunState(tensor);
}

ValueId RangeState(StepGraph& step, const std::string& name) {
  return step.Named(Role::kState, name, {DType::kFloat32, {2}});
}

}  // namespace octavo
