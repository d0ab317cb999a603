#include "models/model.h"

#include "base/text.h"
#include "graph/passes/lower.h"
#include "kernels/plugins.h"
#include "models/patterns.h"

namespace octavo {

absl::Status CheckCustomOps(const ModelGraph& model, const pb::Manifest& manifest) {
  ModelGraph pair;  // Two samples show a shape rule that works only for one.
  for (Value value : model.values()) {
    if (!value.fixed()) value.type.shape[0] = 2;
    pair.AddValue(std::move(value));
  }
  for (const Node& node : model.nodes()) {
    if (!node.op.starts_with(kCustomPrefix)) continue;
    if (FindCustomOp(node.op) == nullptr) {
      return BadInput(
          "Layer %s needs the op %s from the plug-in %s, and a checkpoint never loads one by "
          "itself. If you trust it, add --set plugins=PATH.",
          node.layer, node.op, Listed({manifest.plugins().begin(), manifest.plugins().end()}));
    }
    const absl::StatusOr<Shape> shape = DefOf(node).shape(pair, node);
    RETURN_IF_ERROR(At("Layer " + node.layer, shape.status()));
    if (*shape == pair.shape(node.outputs[0])) continue;
    return BadInput(
        "Layer %s: its plug-in gives another shape than the model has. Use the one that the model "
        "was made with.",
        node.layer);
  }
  return absl::OkStatus();
}

absl::StatusOr<ModelGraph> WithInput(const ModelGraph& model, const Shape& sample) {
  ModelGraph resized = model;
  if (model.inputs().size() == 1) {
    resized.SetShape(model.inputs()[0], Batched(1, sample));
  } else if (sample != InputShape(model)) {
    return BadInput("it has several inputs, whose sizes are fixed.");
  }
  for (const Node& node : model.nodes()) {
    const absl::StatusOr<Shape> shape = InferShape(resized, node);
    RETURN_IF_ERROR(At("layer " + node.layer, shape.status()));
    resized.SetShape(node.outputs[0], *shape);
  }
  return resized;
}

Shape InputShape(const ModelGraph& model) {
  const Values inputs = model.inputs();
  if (inputs.size() == 1) return SampleShape(model.shape(inputs[0]));
  Shape joined = {0};
  for (const ValueId id : inputs) joined[0] += model.type(id).elements();
  return joined;
}

std::vector<ModelInput> InputsOf(const ModelGraph& model) {
  std::vector<ModelInput> inputs;
  for (const ValueId id : model.inputs()) {
    ModelInput& input =
        inputs.emplace_back(ModelInput{model.value(id).name, SampleShape(model.shape(id))});
    for (const Node& node : model.nodes()) {
      if (node.inputs[0] != id || !DefOf(node).takes_indices) continue;
      const int64_t entries = model.type(node.inputs[1]).rows();
      input.entries = input.entries == 0 ? entries : std::min(input.entries, entries);
    }
  }
  return inputs;
}

absl::Status CheckPatterns(const std::string& key, const std::vector<std::string>& patterns,
                           const ModelGraph& model, std::vector<std::string> others) {
  for (const LayerSummary& layer : Layers(model)) others.push_back(layer.name);
  for (const std::string& pattern : patterns) {
    if (std::ranges::any_of(others,
                            [&](const std::string& layer) { return Covers(pattern, layer); }))
      continue;
    return BadInput("%s.%s matches no layer. %s", key, pattern, Suggestion(pattern, others));
  }
  return absl::OkStatus();
}

std::vector<LayerSummary> Layers(const ModelGraph& model, const std::set<std::string>& frozen) {
  std::vector<LayerSummary> layers;
  std::set<ValueId> counted;  // Layers may share tensors.
  for (const Node& node : model.nodes()) {
    if (layers.empty() || layers.back().name != node.layer) layers.push_back({.name = node.layer});
    LayerSummary& layer = layers.back();
    const TensorType output = model.type(node.outputs[0]);
    const auto clamp = node.attrs<ClampAttrs>();
    const char* activation = !clamp.IsReluOrRelu6() ? "clamp" : clamp.has_high() ? "relu6" : "relu";
    layer.ops.push_back(node.op == "clamp" ? activation : node.op);
    layer.output = SampleShape(output.shape);
    for (ValueId id : node.inputs) {
      const Value& value = model.value(id);
      if (!value.persistent() || value.type.dtype != DType::kFloat32 || !counted.insert(id).second)
        continue;
      layer.parameters += value.type.elements();
      if (value.role == Role::kParameter && !frozen.contains(node.layer))
        layer.trainable_parameters += value.type.elements();
    }
    layer.multiply_adds += MultiplyAddsOf(model, node);
    if (node.op == "batch_norm" && !frozen.contains(node.layer))
      layer.batch_norm_values = output.rows();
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
