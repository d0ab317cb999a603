#pragma once

#include "graph/ir/graph.h"

namespace octavo {

// A float model on a batch of one sample. Its nodes are ops (graph/ops/op.h), and each has one
// output. Inputs and outputs have names of their own where there are several of either.
class ModelGraph : public Graph {
 public:
  ModelGraph() = default;

  // A sample of three axes is an image.
  static Layout LayoutOfSample(const Shape& sample) {
    return sample.size() == 3 ? Layout::kChannelsLast : Layout::kPlain;
  }

  ValueId AddInput(const std::string& name, const Shape& sample) {
    return Named(Role::kInput, name, {DType::kFloat32, Batched(1, sample)}, LayoutOfSample(sample));
  }
  // Such an input is of int32 values, which only embeddings read. It is never quantized.
  void TakeAsIndices(ValueId input) { mutable_value(input).type.dtype = DType::kInt32; }
  bool HoldsIndices(ValueId id) const { return value(id).type.dtype == DType::kInt32; }
  // As exports and predictions call it.
  std::string NameOfOutput(ValueId id) const {
    return value(id).name.empty() ? "output" : value(id).name;
  }
  Values inputs() const { return WithRole(Role::kInput); }

  Layout layout(ValueId id) const { return value(id).layout; }
  bool IsImage(ValueId id) const {
    return layout(id) == Layout::kChannelsLast && value(id).type.shape.size() == 4;
  }
  // The layer that computes an activation, or the name of an input.
  const std::string& LayerOf(ValueId id) const {
    return value(id).producer < 0 ? value(id).name : producer(id).layer;
  }

  // Adds a copy of another model's node, whose values are in this model already. A new op is added
  // with Apply, which checks it.
  void AddCopy(Node node) {
    SetLayer(node.layer);
    AddNode(node.op, std::move(node.inputs), std::move(node.outputs), std::move(node.attributes));
  }
  void SetShape(ValueId id, Shape shape) { mutable_value(id).type.shape = std::move(shape); }
};

}  // namespace octavo
