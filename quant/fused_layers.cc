#include "quant/fused_layers.h"

namespace octavo {
namespace {

bool FoldsInto(const Node& node, const Node& before) {
  const QuantRule own = DefOf(node).quant, other = DefOf(before).quant;
  const bool linear = other == QuantRule::kWeighted || other == QuantRule::kAffine;
  if (own == QuantRule::kAffine) return linear;
  return own == QuantRule::kClamp && (linear || other == QuantRule::kAccumulated);
}

FusedLayer::Form FormOnTarget(const OpDef& op, const Target& target) {
  const bool only_moves_values = op.quant == QuantRule::kSameQParams && !op.averages;
  return !target.qdq || op.quant == QuantRule::kWeighted || only_moves_values
             ? FusedLayer::kInteger
             : FusedLayer::kDequantized;
}

}  // namespace

std::vector<std::string> FusedLayer::names() const {
  std::vector<std::string> all(ops.size());
  std::ranges::transform(ops, all.begin(), &Node::layer);
  return all;
}

std::vector<int> ReaderCounts(const ModelGraph& model) {
  std::vector<int> readers(model.values().size());
  for (ValueId id : model.outputs()) ++readers[id];
  for (const Node& node : model.nodes()) {
    for (ValueId id : node.inputs) ++readers[id];
  }
  return readers;
}

std::vector<FusedLayer> FuseLayers(const ModelGraph& model, const Scheme& scheme) {
  const std::vector<int> readers = ReaderCounts(model);
  std::vector<FusedLayer> layers;
  std::map<ValueId, size_t> open;  // The layers that an op may fold into, by their outputs.
  for (const Node& node : model.nodes()) {
    const bool is_float =
        scheme.SettingsFor({node.layer}).float_() || DefOf(node).quant == QuantRule::kOnRegions;
    const ValueId x = node.inputs[0];
    const bool folds =
        !is_float && readers[x] == 1 && open.contains(x) && FoldsInto(node, model.producer(x));
    if (!folds) {
      layers.push_back(
          {.form = is_float ? FusedLayer::kFloat : FormOnTarget(DefOf(node), scheme.target),
           .weight_bits =
               DefOf(node).quant == QuantRule::kWeighted && model.value(node.inputs[1]).persistent()
                   ? scheme.WeightBits(node.layer)
                   : 8});
    }
    const size_t index = folds ? open[x] : layers.size() - 1;
    layers[index].ops.push_back(node);
    if (!is_float) open[node.outputs[0]] = index;
  }
  for (FusedLayer& layer : layers) {
    layer.storage = layer.form == FusedLayer::kFloat
                        ? DType::kFloat32
                        : StorageOn(scheme.target, model, layer.first(),
                                    StorageFor(scheme.ActivationBits(layer.names())));
  }
  return layers;
}

}  // namespace octavo
