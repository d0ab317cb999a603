#include "graph/model.h"

#include "graph/lower.h"
#include "graph/serialize.h"

namespace octavo {

absl::StatusOr<Graph> ModelFromProto(const pb::Graph& proto) {
  ASSIGN_OR_RETURN(Graph model, FromProto(proto));
  if (model.Find(kModelInput) == kNone || model.outputs().empty()) {
    return BadInput("its graph has no input or no output");
  }
  for (const Node& node : model.nodes()) {
    if (Ops().ops.contains(node.op)) continue;
    return BadInput("layer '%s' is a '%s', which this release does not have. Use a newer octavo.",
                    node.layer, node.op);
  }
  return model;
}

Shape InputShape(const Graph& model) { return SampleShape(model.shape(model.Find(kModelInput))); }

std::vector<LayerSummary> Layers(const Graph& model) {
  std::vector<LayerSummary> layers;
  for (const Node& node : model.nodes()) {
    if (layers.empty() || layers.back().name != node.layer) layers.push_back({.name = node.layer});
    LayerSummary& layer = layers.back();
    const TensorType output = model.type(node.outputs[0]);
    const char* activation = node.attributes.Has("high") ? "relu6" : "relu";
    layer.ops.push_back(node.op == "clamp" ? activation : node.op);
    layer.output = SampleShape(output.shape);
    for (ValueId id : node.inputs) {
      const Value& value = model.value(id);
      if (!value.persistent() || value.type.dtype != DType::kFloat32) continue;
      layer.parameters += value.type.elements();
      if (value.role == Role::kParameter) layer.trainable_parameters += value.type.elements();
    }
    if (Ops().ops.at(node.op).quant == QuantRule::kWeighted) {
      layer.multiply_adds += output.rows() * model.type(node.inputs[1]).elements();
    }
    if (node.op == "batch_norm") layer.batch_norm_values = output.rows();
  }
  return layers;
}

LayerSummary Total(const std::vector<LayerSummary>& layers) {
  LayerSummary total;
  for (const LayerSummary& layer : layers) {
    total.trainable_parameters += layer.trainable_parameters;
    total.parameters += layer.parameters;
    total.multiply_adds += layer.multiply_adds;
    if (layer.batch_norm_values == 0) continue;
    if (total.batch_norm_values == 0 || layer.batch_norm_values < total.batch_norm_values) {
      total.batch_norm_values = layer.batch_norm_values;
      total.name = layer.name;
    }
  }
  return total;
}

}  // namespace octavo
