#include "quant/quantized_model.h"

#include <algorithm>
#include <numeric>

#include "quant/factor_groups.h"
#include "quant/gates.h"

namespace octavo {
namespace {

// Null if the node stays as it is.
decltype(OpDef::decompose) DecompositionOf(const ModelGraph& model, const Node& node,
                                           const Scheme& scheme) {
  const OpDef& op = DefOf(node);
  if (op.decompose_in_int16 != nullptr && scheme.ActivationBits({node.layer}) == 16 &&
      !scheme.SettingsFor({node.layer}).float_())
    return op.decompose_in_int16;
  const auto row = scheme.target.ops->find(node.op);
  return row != scheme.target.ops->end() && row->second.Replaces(model, node) ? op.decompose
                                                                              : nullptr;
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

// XNNPACK takes a product of matrices only if the second has a zero point of 0.
std::set<ValueId> SecondFactors(const std::vector<FusedLayer>& layers, const Values& earliest) {
  std::set<ValueId> factors;
  for (const FusedLayer& layer : layers) {
    if (layer.first().op == "matmul" && layer.storage == DType::kUint8)
      factors.insert(earliest[layer.first().inputs[1]]);
  }
  return factors;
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
    for (const ValueId input : layer.only_moves_values() ? layer.first().inputs : Values()) {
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
  WidenCoarseLayers(model);
  DecomposeOps(model);
  layers_ = FuseLayers(graph_, scheme_);
  for (const FusedLayer& layer : layers_) {
    const bool is_float = layer.form == FusedLayer::kFloat;
    for (const ValueId id : layer.first().inputs) {
      if (!graph_.HoldsIndices(id)) (is_float ? read_in_float_ : read_quantized_).insert(id);
    }
    if (is_float) made_in_float_.insert(layer.output());
    makers_[layer.output()] = &layer - layers_.data();
  }
  AssignRanges();
  for (const FusedLayer& layer : layers_) {
    if (!layer.only_moves_values()) continue;
    QuantSpec& spec = specs_[layer.output()] = specs_.at(layer.first().inputs[0]);
    spec.storage = layer.storage;
    spec.inherited = true;
  }
  SettleRanges();
  for (const FactorGroup& group : FactorGroups(*this)) {
    if (!IsChosen(scheme_.choices.factors(), group.name)) continue;
    for (const ValueId id : group.values) factors_[id] = group.name;
  }
}

// These layers have 16 bits wherever the target runs those, unless the job says otherwise.
void QuantizedModel::WidenCoarseLayers(const ModelGraph& model) {
  for (const Node& node : model.nodes()) {
    if (!target().runs_int16 || !IsCoarseInInt8(model, node) || scheme_.job.has_activation_bits() ||
        scheme_.StatesActivationBits({node.layer}) ||
        IsChosen(scheme_.choices.int16_layers(), node.layer))
      continue;
    scheme_.choices.add_int16_layers(node.layer);
  }
}

void QuantizedModel::DecomposeOps(const ModelGraph& model) {
  Values ids(model.values().size(), kNone);
  const auto copy = [&](ValueId id) {
    if (ids[id] == kNone) ids[id] = graph_.AddValue(model.value(id));
    return ids[id];
  };
  for (const ValueId input : model.inputs()) origins_[copy(input)] = {input, 0};
  for (Node node : model.nodes()) {
    const ValueId output = node.outputs[0];
    const bool splits = IsChosen(scheme_.choices.split_gates(), node.layer) && IsGate(model, node);
    const auto decompose = splits ? SplitGate : DecompositionOf(model, node, scheme_);
    for (ValueId& id : node.inputs) id = copy(id);
    if (decompose != nullptr) {
      graph_.SetLayer(node.layer);
      const auto first = static_cast<ValueId>(graph_.values().size());
      ids[output] = decompose(graph_, node);
      if (!model.value(output).name.empty()) graph_.SetName(ids[output], model.value(output).name);
      for (ValueId inner = first; inner < ids[output]; ++inner) {
        decomposed_ops_[inner] = node.op;
        origins_[inner] = {output, inner - first + 1};
      }
      if (splits) split_gates_.push_back(ids[output]);
    } else {
      node.outputs = {copy(output)};
      graph_.AddCopy(std::move(node));
    }
    origins_[ids[output]] = {output, 0};
  }
  for (const ValueId output : model.outputs()) graph_.AddOutput(ids[output]);
}

const std::string* QuantizedModel::DecomposedOp(ValueId id) const {
  const auto entry = decomposed_ops_.find(id);
  return entry == decomposed_ops_.end() ? nullptr : &entry->second;
}

bool QuantizedModel::ApproximatesOps() const {
  return std::ranges::any_of(decomposed_ops_, [&](const auto& inner) {
    return target().ops->at(inner.second).kind == OpSupport::kApproximated;
  });
}

std::string QuantizedModel::NameOf(const FusedLayer& layer) const {
  return DecomposedOp(layer.output()) == nullptr ? layer.name()
                                                 : layer.name() + ".inner." + layer.first().op;
}

// The values that are rounded where they are made, with their layers, or null for an input. The
// output of a float layer is rounded only if another kind of layer reads it.
std::map<ValueId, const FusedLayer*> QuantizedModel::RoundedValues() const {
  std::map<ValueId, const FusedLayer*> rounded;
  for (const ValueId input : graph_.inputs()) {
    if (!graph_.HoldsIndices(input)) rounded[input] = nullptr;
  }
  for (const FusedLayer& layer : layers_) {
    if (layer.form == FusedLayer::kFloat ? IsReadQuantized(layer.output())
                                         : !layer.only_moves_values())
      rounded[layer.output()] = &layer;
  }
  for (const ValueId branch :
       target().symmetric ? ResidualBranches(graph_, layers_) : std::set<ValueId>())
    rounded.erase(branch);
  // ONNX computes a gate on real values in any case, so nothing inside it needs rounding.
  for (const ValueId output : target().qdq ? split_gates_ : Values()) {
    const Node& last = graph_.producer(output);
    rounded.erase(last.inputs.back());
    if (last.op == "sigmoid" && ReadersOf(output).size() == 1) rounded.erase(output);
  }
  return rounded;
}

// A range is named after the layer of its earliest value, and these names are in checkpoints.
void QuantizedModel::AssignRanges() {
  const std::map<ValueId, const FusedLayer*> rounded = RoundedValues();
  const Values earliest = EarliestSharers(graph_, layers_);
  std::map<ValueId, int> sharers;
  for (const auto& [id, layer] : rounded) ++sharers[earliest[id]];
  const std::set<ValueId> centred =
      target().is_xnnpack() ? SecondFactors(layers_, earliest) : std::set<ValueId>();
  std::map<ValueId, std::string> names;
  std::set<std::string> taken;
  std::map<std::string, std::vector<std::string>> covered_layers;  // By range.
  for (const auto& [id, layer] : rounded) {
    QuantSpec& spec = specs_[id];
    spec.storage = layer != nullptr ? layer->storage : PortStorage(id);
    if (spec.storage == DType::kFloat32) {
      const std::vector<const FusedLayer*> readers = ReadersOf(id);
      spec.storage = std::ranges::count(readers, DType::kInt16, &FusedLayer::storage) > 0
                         ? DType::kInt16
                         : DType::kUint8;
    }
    if (layer != nullptr && HasFixedParams(*layer) && sharers[earliest[id]] == 1 &&
        !centred.contains(id)) {
      spec.fixed = DefOf(layer->first()).fixed_qparams.value_or(QuantParams());
      continue;
    }
    std::string& name = names[id] = layer != nullptr ? NameOf(*layer) : graph_.value(id).name;
    // A layer's later ranges are told from its first by their ops.
    while (!taken.insert(name).second) name += "." + graph_.producer(id).op;
    spec.range = names.at(earliest[id]) + std::string(kRangeSuffix);
    ranges_[spec.range].values.push_back(id);
    ranges_[spec.range].symmetric = target().symmetric || centred.contains(earliest[id]);
    if (layer == nullptr) {
      covered_layers[spec.range].push_back(name);
    } else {
      for (const Node& node : layer->ops) covered_layers[spec.range].push_back(node.layer);
    }
  }
  for (auto& [name, range] : ranges_) range.settings = scheme_.SettingsFor(covered_layers.at(name));
}

void QuantizedModel::SettleRanges() {
  const auto stored_in = [&](ValueId id, DType storage) {
    const QuantSpec* spec = SpecOf(id);
    if (storage == DType::kUint8 && spec != nullptr && !spec->range.empty())
      ranges_.at(spec->range).only_int16 = false;
  };
  std::map<std::string, ValueId> last_of_layer;
  for (const FusedLayer& layer : layers_) {
    for (const ValueId id : layer.first().inputs) stored_in(id, layer.storage);
    for (const Node& node : layer.ops) last_of_layer[node.layer] = layer.output();
  }
  for (const auto& [id, spec] : specs_) stored_in(id, spec.storage);
  for (const ValueId id : graph_.outputs()) stored_in(id, PortStorage(id));
  for (auto& [name, range] : ranges_) {
    pb::Quantization::Settings& settings = range.settings;
    // A stated range is that of a layer's output, and not that of what its activation reads.
    const auto is_output = [&](ValueId id) {
      return MakerOf(id) == nullptr || last_of_layer.at(graph_.LayerOf(id)) == id;
    };
    if (std::ranges::none_of(range.values, is_output)) settings.clear_range();
    // A moving range would drift back to the min and max, or follow a value to infinity.
    const auto may_be_infinite = [&](ValueId id) {
      return MakerOf(id) != nullptr && HasPole(MakerOf(id)->first());
    };
    const bool is_narrowed = std::ranges::any_of(range.values, may_be_infinite) ||
                             Clips(settings.calibration()) || !settings.range().empty() ||
                             IsChosen(scheme_.choices.narrowed_ranges(), name);
    if (!settings.has_ranges())
      settings.set_ranges(is_narrowed ? pb::Quantization::FIXED : pb::Quantization::MOVING);
  }
}

const QuantSpec* QuantizedModel::SpecOf(ValueId id) const {
  const auto entry = specs_.find(id);
  return entry == specs_.end() ? nullptr : &entry->second;
}

const std::string* QuantizedModel::OwnRange(ValueId id) const {
  const QuantSpec* spec = SpecOf(id);
  return spec == nullptr || spec->inherited || spec->range.empty() ? nullptr : &spec->range;
}

const std::string* QuantizedModel::FactorsOf(ValueId id) const {
  const auto entry = factors_.find(id);
  return entry == factors_.end() ? nullptr : &entry->second;
}

DType QuantizedModel::PortStorage(ValueId id) const {
  const FusedLayer* maker = MakerOf(id);
  if (graph_.HoldsIndices(id)) return DType::kInt32;
  if (maker == nullptr)
    return StorageFor(scheme_.SettingsFor({graph_.LayerOf(id)}).activation_bits());

  return maker->storage == DType::kInt16
             ? StorageFor(scheme_.SettingsFor(maker->names()).activation_bits())
             : maker->storage;
}

const FusedLayer* QuantizedModel::MakerOf(ValueId id) const {
  const auto entry = makers_.find(id);
  return entry == makers_.end() ? nullptr : &layers_[entry->second];
}

ValueId QuantizedModel::SourceOf(ValueId id) const {
  while (MakerOf(id) != nullptr && MakerOf(id)->only_moves_values())
    id = MakerOf(id)->first().inputs[0];
  return id;
}

std::vector<const FusedLayer*> QuantizedModel::ReadersOf(ValueId id) const {
  std::vector<const FusedLayer*> readers;
  for (const FusedLayer& layer : layers_) {
    if (std::ranges::count(layer.first().inputs, id) > 0) readers.push_back(&layer);
  }
  return readers;
}

// Layers that share weights have corrections and offsets of their own.
std::string QuantizedModel::StateNameOf(const FusedLayer& layer) const {
  const ValueId weights = layer.first().inputs[1];
  const std::string& name = graph_.value(weights).name;
  return ReadersOf(weights)[0] == &layer ? name : layer.name() + "." + name;
}

std::optional<std::string> QuantizedModel::WeightsOf(const FusedLayer& layer) const {
  if (!layer.has_quantized_weights()) return std::nullopt;
  const Value& weights = graph_.value(layer.first().inputs[1]);
  return weights.persistent() ? std::optional(weights.name) : std::nullopt;
}

}  // namespace octavo
