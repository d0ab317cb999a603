#include "formats/onnx/import/structure.h"

#include <algorithm>

#include "base/text.h"
#include "formats/onnx/import/shapes.h"

namespace octavo {

namespace {

// Per value: the index of its node, or -1 for an input or a constant.
absl::StatusOr<std::map<std::string, int>> Producers(const onnx::GraphProto& graph) {
  std::map<std::string, int> producers = {{"", -1}};
  for (const onnx::TensorProto& tensor : graph.initializer()) producers[tensor.name()] = -1;
  for (const onnx::ValueInfoProto& input : graph.input()) producers[input.name()] = -1;
  for (int i = 0; i < graph.node_size(); ++i) {
    for (const std::string& output : graph.node(i).output()) {
      if (!output.empty() && !producers.emplace(output, i).second)
        return BadInput("two of its values are called '%s'. Export it again.", Shown(output));
    }
  }
  return producers;
}

absl::StatusOr<std::vector<const onnx::NodeProto*>> NeededNodes(const onnx::GraphProto& graph) {
  constexpr int kMostNodes = 100'000;
  if (graph.node_size() > kMostNodes)
    return BadInput("it is past the limit of %s.", Counted(kMostNodes, "node"));
  ASSIGN_OR_RETURN(const auto producers, Producers(graph));
  enum State : char { kNew, kOpen, kDone };
  std::vector<State> states(graph.node_size(), kNew);
  std::vector<const onnx::NodeProto*> order;
  std::vector<std::pair<int, int>> path;  // Each node with its next input.
  const auto visit = [&](const std::string& value) {
    const auto producer = producers.find(value);
    if (producer == producers.end())
      return BadInput("nothing makes its value '%s'. Export it again.", Shown(value));
    if (producer->second < 0 || states[producer->second] == kDone) return absl::OkStatus();
    if (std::exchange(states[producer->second], kOpen) == kOpen)
      return BadInput("its graph has a cycle through '%s'. Export it again.", Shown(value));
    path.emplace_back(producer->second, 0);
    return absl::OkStatus();
  };
  for (const onnx::ValueInfoProto& output : graph.output()) {
    RETURN_IF_ERROR(visit(output.name()));
    while (!path.empty()) {
      const auto [index, next] = path.back();
      ++path.back().second;
      if (next < graph.node(index).input_size()) {
        RETURN_IF_ERROR(visit(graph.node(index).input(next)));
        continue;
      }
      states[index] = kDone;
      order.push_back(&graph.node(index));
      path.pop_back();
    }
  }
  return order;
}

bool ReadsOnlyShape(const onnx::NodeProto& node, int input) {
  return node.op_type() == "Shape" || node.op_type() == "Size" ||
         (node.op_type() == "CastLike" && input == 1);
}

}  // namespace

absl::StatusOr<int64_t> OpsetOf(const onnx::ModelProto& model) {
  constexpr int64_t kOldest = 11;
  for (const onnx::OperatorSetIdProto& opset : model.opset_import()) {
    if (!opset.domain().empty() && opset.domain() != "ai.onnx") continue;
    if (opset.version() >= kOldest) return opset.version();
    return BadInput("it has opset %d. Export it with opset %d or later.", opset.version(), kOldest);
  }
  return BadInput("it names no opset, so it may be cut short. Copy or export it again.");
}

absl::StatusOr<Structure> Structure::Of(const onnx::GraphProto& graph) {
  if (graph.output().empty()) return BadInput("it has no output. Export it again.");
  Structure structure;
  ASSIGN_OR_RETURN(structure.nodes_, NeededNodes(graph));
  structure.Index(graph);
  structure.FindValuesBeforeSoftmax();
  return structure;
}

void Structure::Index(const onnx::GraphProto& graph) {
  for (const onnx::ValueInfoProto* input : TrueInputs(graph)) computed_.insert(input->name());
  for (const onnx::ValueInfoProto& output : graph.output())
    readers_[output.name()].push_back(nullptr);
  for (int place = 0; place < std::ssize(nodes_); ++place) {
    const onnx::NodeProto& node = *nodes_[place];
    bool is_computed = false;
    for (int i = 0; i < node.input_size(); ++i) {
      if (ReadsOnlyShape(node, i)) continue;
      Nodes& readers = readers_[node.input(i)];
      if (readers.empty() || readers.back() != &node) readers.push_back(&node);
      is_computed |= IsComputed(node.input(i));
    }
    for (const std::string& output : node.output()) {
      if (output.empty()) continue;
      places_[output] = place;
      if (is_computed) computed_.insert(output);
    }
  }
}

void Structure::FindValuesBeforeSoftmax() {
  static const std::set<std::string> kScaleOrMask = {"Add",   "Sub",    "Mul",  "Div",
                                                     "Where", "Expand", "Slice"};
  const auto is_computed = [&](const std::string& value) { return IsComputed(value); };
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
    const std::string& value = (*node)->output(0);
    const auto passes_it_on = [&](const onnx::NodeProto* reader) {
      if (reader == nullptr) return false;
      const std::string& op = reader->op_type();
      if (op == "Attention") return reader->input_size() > 3 && reader->input(3) == value;
      const bool is_product =
          (op == "MatMul" || op == "Einsum") && std::ranges::all_of(reader->input(), is_computed);
      return op == "Softmax" || (EndsInSoftmax(reader->output(0)) &&
                                 (OnlyMoves(op) || kScaleOrMask.contains(op) || is_product));
    };
    if (std::ranges::all_of(ReadersOf(value), passes_it_on)) before_softmax_.insert(value);
  }
}

int Structure::PlaceOfMaker(const std::string& value) const {
  return places_.contains(value) ? places_.at(value) : -1;
}

Structure::Nodes Structure::ReadersOf(const std::string& value) const {
  return readers_.contains(value) ? readers_.at(value) : Nodes();
}

std::vector<const onnx::ValueInfoProto*> TrueInputs(const onnx::GraphProto& graph) {
  std::set<std::string> constants;
  for (const onnx::TensorProto& tensor : graph.initializer()) constants.insert(tensor.name());
  std::vector<const onnx::ValueInfoProto*> inputs;
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (!constants.contains(input.name())) inputs.push_back(&input);
  }
  return inputs;
}

bool OnlyMoves(const std::string& op) {
  return OnlyReshapes(op) || op == "Transpose" || op == "Identity" || op == "Dropout" ||
         op == "Cast" || op == "CastLike";
}

}  // namespace octavo
