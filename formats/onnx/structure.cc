#include "formats/onnx/structure.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "base/text.h"
#include "formats/onnx/constant.h"

namespace octavo {
namespace {

std::vector<const onnx::ValueInfoProto*> TrueInputs(const onnx::GraphProto& graph) {
  std::set<std::string> constants;
  for (const onnx::TensorProto& tensor : graph.initializer()) constants.insert(tensor.name());
  std::vector<const onnx::ValueInfoProto*> inputs;
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (!constants.contains(input.name())) inputs.push_back(&input);
  }
  return inputs;
}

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

// The first node that cares tells: a convolution takes channels first, and a Transpose brings them
// there.
std::optional<bool> ChannelsComeFirst(const std::string& input,
                                      const std::vector<const onnx::NodeProto*>& nodes) {
  std::set<std::string> alike = {input};
  for (const onnx::NodeProto* node : nodes) {
    if (std::ranges::none_of(node->input(),
                             [&](const std::string& name) { return alike.contains(name); }))
      continue;
    const std::string& op = node->op_type();
    if (op.starts_with("Conv") || op.ends_with("Pool") || op == "BatchNormalization") return true;
    if (op == "Transpose") return NodeAttributes(*node).Ints("perm") != Shape{0, 3, 1, 2};
    if (op != "Reshape" && op != "Flatten" && op != "Shape") alike.insert(node->output(0));
  }
  return std::nullopt;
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

absl::StatusOr<std::vector<const onnx::NodeProto*>> NeededNodes(const onnx::GraphProto& graph) {
  constexpr int kMostNodes = 100'000;
  if (graph.node_size() > kMostNodes)
    return BadInput("it is past the limit of %s.", Counted(kMostNodes, "node"));
  if (graph.output_size() != 1)
    return BadInput("it has %s. Export it with only the one to train.",
                    Counted(graph.output_size(), "output"));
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
  RETURN_IF_ERROR(visit(graph.output(0).name()));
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
  return order;
}

absl::StatusOr<OnnxInput> InputOf(const onnx::GraphProto& graph,
                                  const std::vector<const onnx::NodeProto*>& nodes, Shape sample) {
  constexpr int64_t kMostValues = int64_t{1} << 28, kLongest = 1'000'000;
  const std::vector<const onnx::ValueInfoProto*> inputs = TrueInputs(graph);
  if (inputs.size() != 1)
    return BadInput("it has %s. Export it with one, and with its weights.",
                    Counted(std::ssize(inputs), "input"));
  OnnxInput input = {inputs[0]->name()};
  for (const auto& axis : inputs[0]->type().tensor_type().shape().dim())
    input.shape.push_back(axis.dim_value());
  Shape& shape = input.shape;
  if (shape.size() == 1) {  // One vector, or a batch of single values.
    shape = {1, std::max<int64_t>(shape[0], 1)};
    input.squeezed = Shape{shape[1]};
  }
  if (shape.size() == 3 && sample.size() == 3 && sample[2] == 1) sample.pop_back();
  if (shape.size() < 2 || shape.size() > 4)
    return BadInput("its input has %d axes. Export it for a batch of images or of vectors.",
                    shape.size());
  shape[0] = std::max<int64_t>(shape[0], 1);
  if (shape.size() == 4)
    input.channels_first =
        ChannelsComeFirst(input.name, nodes)
            .value_or(shape[3] < 1 || shape[3] > 4 || (shape[1] > 0 && shape[1] < shape[3]));
  if (!sample.empty() && sample.size() + 1 != shape.size())
    return BadInput("its input has %d axes after the batch, and model.input has %d.",
                    shape.size() - 1, sample.size());
  const Shape own = shape;
  if (!sample.empty())
    shape =
        Batched(shape[0], input.channels_first ? Shape{sample[2], sample[0], sample[1]} : sample);
  input.resized = shape != own && std::ranges::count(own, 0) == 0;
  if (std::ranges::count(shape, 0) > 0)
    return BadInput("the sizes of its input are left open. Set model.input.");
  if (IsSane(shape) && std::ranges::max(shape) <= kLongest &&
      Elements(SampleShape(shape)) <= kMostValues)
    return input;
  return BadInput(
      "its input of %s is past the limit of 10^6 along an axis, and 2^28 values in a sample.",
      ToString(shape));
}

}  // namespace octavo
