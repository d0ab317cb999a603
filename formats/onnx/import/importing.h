// What the importers of ONNX's ops work with.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <variant>

#include "formats/onnx/import/activation.h"
#include "formats/onnx/import/structure.h"
#include "formats/onnx/import/weights.h"

namespace octavo {

using Operand = std::variant<Constant, Activation>;

inline const Activation* AsActivation(const Operand& t) { return std::get_if<Activation>(&t); }
inline const Constant* AsConstant(const Operand& t) { return std::get_if<Constant>(&t); }
inline const Shape& FullShapeOf(const Operand& t) {
  return AsConstant(t) != nullptr ? AsConstant(t)->shape : AsActivation(t)->full_shape();
}

// One node on its way into the model. Errors are sentences about "it", and those of the builder
// stick to that.
struct Importing {
  // These give null for an input that is left out, or is of the other kind.
  const Activation* activation(size_t i) const {
    return i < activations.size() && activations[i].id != kNone ? &activations[i] : nullptr;
  }
  const Constant* constant(size_t i) const { return i < constants.size() ? constants[i] : nullptr; }
  // The first input, for an op that must have an activation there.
  const Activation& x() const { return activations[0]; }
  // The inputs, of which there must be `count`, or else at least one.
  absl::StatusOr<std::vector<Operand>> Operands(std::optional<size_t> count = std::nullopt) const;
  // An input that must be a constant with so many axes.
  absl::StatusOr<const Constant*> Weights(size_t i, size_t rank) const;

  // Refuses an op along these axes of `t` if it would mix the samples of a batch.
  absl::Status CheckWithinSample(const Activation& t, const std::set<int>& axes) const;
  // An axis of `t`, counted from the front and so checked.
  absl::StatusOr<int> AxisOf(const Activation& t, int64_t axis) const;
  bool ends_in_softmax() const { return structure.EndsInSoftmax(node.output(0)); }

  const onnx::NodeProto& node;
  NodeAttributes attributes;
  int64_t opset;
  int64_t batch;  // As the file fixes it, or 0.
  const Structure& structure;
  const std::map<std::string, Constant>& known_constants;  // Of all nodes so far.
  ModelBuilder& b;
  Arranger& arranger;
  ImportedWeights& weights;
  std::vector<Activation> activations;
  Constants constants;
  int output = 0;  // The one that is asked for.
};

struct Importer {
  enum Inputs {
    kSettled,  // The first is an activation with nothing put off, and the others are constants.
    kFilled,   // The same, but it may have a gain or a table.
    kAny,      // Each is of either kind, as it was left.
  };
  std::function<absl::StatusOr<Operand>(Importing&)> import;
  Inputs inputs = kSettled;
  bool has_weights = false;  // If one of its inputs is a constant.
};
using Importers = std::map<std::string, Importer>;

void AddArithmeticImporters(Importers& importers);
void AddFunctionImporters(Importers& importers);
void AddWindowImporters(Importers& importers);
void AddProductImporters(Importers& importers);
void AddNormImporters(Importers& importers);
void AddMovingImporters(Importers& importers);
void AddPaddingImporters(Importers& importers);
void AddReductionImporters(Importers& importers);
void AddResizeImporters(Importers& importers);

// Applies `op` to the channels-last images of `x`, which is [N, C, H, W] or, as N rows of one
// image, [N, C, W].
absl::StatusOr<Activation> OnImages(Importing& n, const Activation& x,
                                    const std::function<ValueId(ValueId)>& op);

// Whether a constant looks trained, unlike a mask or a grid: most of its values differ, and a layer
// with weights comes before it.
bool LooksLearned(Importing& n, const Constant& c);
// As an activation with its axes in that order, whose values are a parameter if `learns`.
Activation Materialized(Importing& n, const Constant& c, const AxisList& order, bool learns);
// Activations and constants side by side along an axis.
absl::StatusOr<Activation> Joined(Importing& n, std::vector<Operand> parts, int axis);

}  // namespace octavo
