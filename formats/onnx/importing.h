// What the importers of ONNX's ops work with.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "formats/onnx/constant.h"
#include "models/builder.h"

namespace octavo {

using AxisList = std::vector<int>;

// An ONNX tensor that depends on the input. Transposes move nothing until an op needs an order.
struct Activation {
  ValueId id = kNone;
  Shape shape;     // As ONNX sees it, with the batch first.
  AxisList order;  // Axis i in memory is its axis order[i].
  // If not 0, it stands for the L2 norm of these values along that axis, which only Div can use.
  int norm_axis = 0;
  // Its shape as ONNX sees it, if that has fewer than two axes. `shape` then has those of size 1
  // that were squeezed away.
  std::optional<Shape> squeezed;

  size_t rank() const { return shape.size(); }
};

AxisList PlainOrder(size_t rank);
// The plain order, but for `axis`, which comes last.
AxisList WithLast(size_t rank, int axis);

// One node on its way into the model. Errors are sentences about "it".
struct Importing {
  // These give null for an input that is left out, or is of the other kind.
  const Activation* activation(size_t i) const {
    return i < activations.size() ? activations[i] : nullptr;
  }
  const Constant* constant(size_t i) const { return i < constants.size() ? constants[i] : nullptr; }
  // The first input, which is an activation for all ops but those of two.
  const Activation& x() const { return *activations[0]; }

  // `t` with its memory in that order, and its shape in the model to match. There, a tensor of
  // three axes is an image of one row.
  Activation InOrder(const Activation& t, const AxisList& order);
  // The same, for an op that takes only images and vectors.
  absl::StatusOr<Activation> Operand(const Activation& t, const AxisList& order);
  absl::StatusOr<Activation> Operand(const Activation& t) { return Operand(t, t.order); }
  // The output `id` of an op on `operand`, in the same order of axes.
  absl::StatusOr<Activation> Result(ValueId id, const Activation& operand) const;
  // Gives the last op's inputs from the second on their values.
  void Provide(ValueId output, std::vector<Tensor> values);

  const onnx::NodeProto& node;
  NodeAttributes attributes;
  int64_t opset;
  std::vector<const Activation*> activations;
  std::vector<const Constant*> constants;
  ModelBuilder& b;
  TensorMap& tensors;
};

using Importer = std::function<absl::StatusOr<Activation>(Importing&)>;
using Importers = std::map<std::string, Importer>;

void AddLayerImporters(Importers& importers);
void AddPointwiseImporters(Importers& importers);
void AddShapingImporters(Importers& importers);

}  // namespace octavo
