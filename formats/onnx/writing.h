// What the writers of a model's ops as ONNX nodes work with.
#pragma once

#include <functional>

#include "formats/onnx/writer.h"
#include "graph/ops/op.h"

namespace octavo {

using Names = std::vector<std::string>;

// A node on its way out. ONNX has the channels of an image second, and all else as octavo has it.
struct Writing {
  ValueId x() const { return node.inputs[0]; }
  ValueId y() const { return node.outputs[0]; }
  Shape in() const { return model.shape(x()); }
  Shape result() const { return model.shape(y()); }

  // For each axis that ONNX has for a value, octavo's.
  std::vector<int> OrderOf(ValueId id) const {
    return ChannelsFirstOrder(model.layout(id), model.shape(id).size());
  }
  // Where ONNX has an axis of the first input.
  int64_t Axis(int ours) const { return InverseOrder(OrderOf(x()))[ours]; }
  int64_t ChannelAxis() const { return Axis(static_cast<int>(in().size()) - 1); }

  // These take `name`, which holds the values of `id`, from ONNX's order of axes to ours, and back.
  std::string ToOurs(const std::string& name, ValueId id) const {
    return Permuted(name, InverseOrder(OrderOf(id)));
  }
  std::string ToTheirs(const std::string& name, ValueId id) const {
    return Permuted(name, OrderOf(id));
  }
  std::string Permuted(const std::string& name, const std::vector<int>& order) const {
    if (std::ranges::is_sorted(order)) return name;
    return out.Node("Transpose", {name}).Ints("perm", {order.begin(), order.end()}).output();
  }
  std::string Unsqueezed(const std::string& name, const Shape& axes) const {
    return out.Node("Unsqueeze", {name, out.Ints("axes", axes)}).output();
  }
  std::string Reshaped(const std::string& name, const Shape& sample) const {
    return out.Node("Reshape", {name, out.Ints("shape", Batched(0, sample))}).output();
  }

  OnnxWriter& out;
  const ModelGraph& model;
  const Node& node;
  Names inputs;
};

using OpWriter = std::function<std::string(const Writing&)>;
using OpWriters = std::map<std::string, OpWriter>;

// For the op that is that one node.
inline OpWriter As(const std::string& op) {
  return [op](const Writing& w) { return w.out.Node(op, w.inputs).output(); };
}

void AddFunctionWriters(OpWriters& writers);
void AddRegionWriters(OpWriters& writers);

}  // namespace octavo
