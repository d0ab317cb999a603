#include "formats/onnx/import/decoding.h"

#include <cmath>

#include "formats/onnx/import/fold.h"

namespace octavo {
namespace {

// YOLOv8 takes the mean of its bins by a convolution.
bool ReadsSoftmax(const onnx::NodeProto& node, const Structure& structure) {
  for (const onnx::NodeProto* at = &node; !at->input().empty();) {
    const int place = structure.PlaceOfMaker(at->input(0));
    if (place < 0) break;
    at = structure.nodes()[place];
    if (!OnlyMoves(at->op_type())) return at->op_type() == "Softmax";
  }
  return false;
}

// Calls visit(first, step) for each line of values along that axis.
void ForEachLine(const Shape& shape, int axis, const std::function<void(int64_t, int64_t)>& visit) {
  const int64_t step = Elements({shape.begin() + axis + 1, shape.end()});
  for (int64_t block = 0; block < Elements(shape); block += step * shape[axis]) {
    for (int64_t first = block; first < block + step; ++first) visit(first, step);
  }
}

Constant SoftmaxAlong(Constant x, int axis) {
  ForEachLine(x.shape, axis, [&](int64_t first, int64_t step) {
    double total = 0;
    for (int64_t i = 0; i < x.shape[axis]; ++i)
      total += x.values[first + i * step] = std::exp(x.values[first + i * step]);
    for (int64_t i = 0; i < x.shape[axis]; ++i) x.values[first + i * step] /= total;
  });
  return x;
}

// Fold's own is for small constants.
absl::StatusOr<Constant> Concatenated(const onnx::NodeProto& node, const Constants& parts) {
  constexpr int64_t kMostValues = 1 << 26;
  Constant all = {parts[0]->shape, {}, parts[0]->whole};
  ASSIGN_OR_RETURN(const int axis, AxisIn(NodeAttributes(node).Int("axis", 0), all.shape.size()));
  all.shape[axis] = 0;
  for (const Constant* part : parts) {
    Shape joined = part->shape;
    if (joined.size() == all.shape.size()) joined[axis] = all.shape[axis] += joined[axis];
    if (joined != all.shape || Elements(joined) > kMostValues) return Misfit();
  }
  const int64_t blocks = Elements({all.shape.begin(), all.shape.begin() + axis});
  for (int64_t block = 0; block < blocks && Elements(all.shape) > 0; ++block) {
    for (const Constant* part : parts) {
      const int64_t size = std::ssize(part->values) / blocks;
      std::copy_n(part->values.begin() + block * size, size, std::back_inserter(all.values));
    }
  }
  return all;
}

// A Conv or a MatMul that has one output for each place.
absl::StatusOr<Constant> WeightedSum(const Constant& x, const Constant& weights, bool is_conv) {
  const int axis = is_conv ? 1 : static_cast<int>(x.shape.size()) - 1;
  if (x.shape.size() < 2 || x.shape[axis] != std::ssize(weights.values)) return Misfit();
  Constant sums = {x.shape};
  sums.shape[axis] = 1;
  if (weights.shape.size() == 1) sums.shape.pop_back();
  ForEachLine(x.shape, axis, [&](int64_t first, int64_t step) {
    double& sum = sums.values.emplace_back();
    for (int64_t i = 0; i < x.shape[axis]; ++i)
      sum += weights.values[i] * x.values[first + i * step];
  });
  return sums;
}

}  // namespace

std::optional<Decoding> Decoding::Of(const onnx::GraphProto& graph, const Structure& structure,
                                     const Known& constants, Path folder) {
  constexpr size_t kMostNodes = 2000, kMostHeads = 32;
  Decoding decoding(graph, constants, std::move(folder));
  std::set<std::string> needed;
  for (const onnx::ValueInfoProto& output : graph.output()) needed.insert(output.name());
  std::set<std::string> answers = needed;  // What is only moved from there on.
  for (auto at = structure.nodes().rbegin(); at != structure.nodes().rend(); ++at) {
    const onnx::NodeProto& node = **at;
    size_t wanted = 0;
    for (const std::string& name : node.output()) wanted += needed.erase(name);
    if (wanted == 0) continue;
    if (node.op_type() == "Conv" && !ReadsSoftmax(node, structure)) {
      decoding.heads_.insert(decoding.heads_.begin(), node.output(0));
      continue;
    }
    decoding.nodes_.insert(decoding.nodes_.begin(), &node);
    static const std::set<std::string> kJoins = {"Concat",    "Expand", "Gather",
                                                 "ScatterND", "Slice",  "Split"},
                                       kClips = {"Clip", "Max", "Min"};
    const std::string& op = node.op_type();
    if (answers.contains(node.output(0)) &&
        (OnlyMoves(op) || kJoins.contains(op) || kClips.contains(op))) {
      answers.insert(node.input().begin(), node.input().end());
      const auto is_computed = [&](const std::string& name) { return structure.IsComputed(name); };
      if (kClips.contains(op) && std::ranges::count_if(node.input(), is_computed) == 1 &&
          is_computed(node.input(0)))
        decoding.last_clips_.insert(&node);
    }
    for (const std::string& name : node.input()) {
      if (!name.empty() && !constants.contains(name)) needed.insert(name);
    }
    if (decoding.nodes_.size() > kMostNodes) return std::nullopt;
  }
  if (!needed.empty() || decoding.heads_.empty() || decoding.heads_.size() > kMostHeads)
    return std::nullopt;
  return decoding;
}

absl::StatusOr<std::vector<Constant>> Decoding::Run(const std::vector<Constant>& heads) {
  int64_t values_left = int64_t{1} << 29;
  Known known;
  std::map<std::string, const onnx::NodeProto*> last_readers;
  for (const onnx::NodeProto* node : nodes_) {
    for (const std::string& name : node->input()) last_readers[name] = node;
  }
  for (const onnx::ValueInfoProto& output : graph_->output()) last_readers[output.name()] = nullptr;
  for (size_t i = 0; i < heads.size(); ++i) known[heads_[i]] = heads[i];
  for (const onnx::NodeProto* node : nodes_) {
    Constants inputs;
    for (const std::string& name : node->input())
      inputs.push_back(name.empty()           ? nullptr
                       : known.contains(name) ? &known[name]
                                              : &constants_->at(name));
    for (int i = 0; i < node->output_size(); ++i) {
      ASSIGN_OR_RETURN(known[node->output(i)], OutputOf(*node, inputs, i));
      if ((values_left -= std::ssize(known[node->output(i)].values)) < 0) return Misfit();
    }
    for (const std::string& name : node->input()) {
      if (last_readers[name] == node) known.erase(name);
    }
  }
  std::vector<Constant> outputs;
  for (const onnx::ValueInfoProto& output : graph_->output())
    outputs.push_back(known[output.name()]);
  return outputs;
}

absl::StatusOr<Constant> Decoding::OutputOf(const onnx::NodeProto& node, const Constants& inputs,
                                            int output) {
  const std::string& op = node.op_type();
  if (op.starts_with("Constant")) return StatedConstant(node, inputs, folder_);
  if (inputs.empty() || inputs[0] == nullptr) return Misfit();
  if (last_clips_.contains(&node)) return *inputs[0];
  if (op == "Shape") return ShapeAsked(node, inputs[0]->shape);
  if (op == "Concat" && std::ranges::count(inputs, nullptr) == 0) return Concatenated(node, inputs);
  if (op == "Softmax" && !inputs[0]->values.empty()) {
    ASSIGN_OR_RETURN(const int axis,
                     AxisIn(NodeAttributes(node).Int("axis", -1), inputs[0]->shape.size()));
    bins_ = inputs[0]->shape[axis];
    return SoftmaxAlong(*inputs[0], axis);
  }
  if ((op == "Conv" || op == "MatMul") && inputs.size() == 2 && inputs[1] != nullptr)
    return WeightedSum(*inputs[0], *inputs[1], op == "Conv");
  return Fold(node, inputs, output);
}

}  // namespace octavo
