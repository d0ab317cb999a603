#include "models/surgery.h"

#include <algorithm>

#include "graph/ops/regions.h"
#include "graph/passes/lower.h"
#include "models/anchors.h"
#include "models/model.h"
#include "models/patterns.h"

namespace octavo {
namespace {

Values ClassOutputs(const ModelGraph& model) {
  if (HasRegions(model)) return {model.producer(model.outputs().back()).inputs[0]};
  Values outputs;
  const size_t step = model.outputs().size() > 1 ? OutputsPerLevel(model) : 1;
  for (size_t i = step - 1; i < model.outputs().size(); i += step)
    outputs.push_back(model.outputs()[i]);
  return outputs;
}

// From the last conv or dense layer to the output; empty if the way leads through a join.
std::vector<const Node*> HeadNodes(const ModelGraph& model, ValueId output) {
  std::vector<const Node*> nodes;
  for (ValueId id = output; model.value(id).producer >= 0; id = nodes.back()->inputs[0]) {
    nodes.push_back(&model.producer(id));
    if (DefOf(*nodes.back()).quant == QuantRule::kWeighted) return nodes;
    const auto computed = [&](ValueId input) { return !model.value(input).fixed(); };
    if (std::ranges::count_if(nodes.back()->inputs, computed) > 1 ||
        DefOf(*nodes.back()).quant == QuantRule::kStored)
      break;
  }
  return {};
}

// Gives the tensors of a head's node so many outputs, and initializers.
void ResizeTensors(NewModel& model, const Node& node, int64_t outputs, bool weighted) {
  ModelGraph& g = model.graph;
  for (size_t i = 1; i < node.inputs.size(); ++i) {
    const Value& tensor = g.value(node.inputs[i]);
    Shape shape = tensor.type.shape;
    if (!tensor.persistent()) continue;
    if (!shape.empty()) (HasFiltersLast(node) ? shape.back() : shape.front()) = outputs;
    g.SetShape(node.inputs[i], shape);
    Initializer& first = model.initializers[tensor.name] = {};
    if (weighted) first.spread = static_cast<float>(1 / std::sqrt(Elements(shape) / outputs));
    if (i <= DefOf(node).fixed.size()) first.mean = DefOf(node).fixed[i - 1].initial;
  }
}

}  // namespace

NewModel EndingAt(const NewModel& model, const Values& outputs) {
  const ModelGraph& whole = model.graph;
  std::vector<bool> needed(whole.values().size());
  for (const ValueId input : whole.inputs()) needed[input] = true;
  for (const ValueId output : outputs) needed[output] = true;
  for (auto node = whole.nodes().rbegin(); node != whole.nodes().rend(); ++node) {
    if (!needed[node->outputs[0]]) continue;
    for (const ValueId id : node->inputs) needed[id] = true;
  }
  NewModel part;
  Values ids(needed.size(), kNone);
  for (ValueId id = 0; id < std::ssize(ids); ++id) {
    if (!needed[id]) continue;
    ids[id] = part.graph.AddValue(whole.value(id));
    if (const auto first = model.initializers.find(whole.value(id).name);
        first != model.initializers.end())
      part.initializers.insert(*first);
  }
  for (Node node : whole.nodes()) {
    if (!needed[node.outputs[0]]) continue;
    for (ValueId& id : node.inputs) id = ids[id];
    node.outputs = {ids[node.outputs[0]]};
    part.graph.AddCopy(std::move(node));
  }
  for (const ValueId output : outputs) part.graph.AddOutput(ids[output]);
  return part;
}

ValueId OutputOf(const ModelGraph& model, const std::string& pattern) {
  const auto last = std::find_if(model.nodes().rbegin(), model.nodes().rend(),
                                 [&](const Node& node) { return Covers(pattern, node.layer); });
  return last == model.nodes().rend() ? kNone : last->outputs[0];
}

Values HeadOf(const ModelGraph& model) {
  Values tensors;
  for (const ValueId output : ClassOutputs(model)) {
    for (const Node* node : HeadNodes(model, output))
      std::ranges::copy_if(node->inputs, std::back_inserter(tensors),
                           [&](ValueId id) { return model.value(id).persistent(); });
  }
  return tensors;
}

void ExpectFewObjects(NewModel& model) {
  constexpr float kOneInAHundred = -4.595F;
  const ModelGraph& g = model.graph;
  if (g.outputs().size() == 1 || HasRegions(g)) return;
  for (size_t i = 0; i < g.outputs().size(); ++i) {
    const ValueId output = g.outputs()[i];
    if (i % OutputsPerLevel(g) == 0 || g.producer(output).op != "bias") continue;
    const auto first = model.initializers.find(g.value(g.producer(output).inputs[1]).name);
    if (first != model.initializers.end()) first->second = {.mean = kOneInAHundred};
  }
}

absl::StatusOr<NewModel> WithNewHead(NewModel model, int64_t outputs) {
  ModelGraph& g = model.graph;

  const auto failure = [&](const std::string& cause) {
    return BadInput(
        "model: its head cannot be replaced by one of %d outputs: %s Use 'cut', and add your own "
        "'layers'.",
        outputs, cause);
  };
  for (const ValueId output : ClassOutputs(g)) {
    const std::vector<const Node*> head = HeadNodes(g, output);
    if (head.empty()) return failure("it does not end in a conv or dense layer.");
    for (const Node* node : head) ResizeTensors(model, *node, outputs, node == head.back());
  }
  absl::StatusOr<ModelGraph> resized = WithInput(g, InputShape(g));
  if (!resized.ok()) return failure(std::string(resized.status().message()));
  g = *std::move(resized);
  return model;
}

}  // namespace octavo
