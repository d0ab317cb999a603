// Works out the nodes of an ONNX graph whose inputs are all constants.
#pragma once

#include "formats/onnx/constant.h"

namespace octavo {

// Inputs that are left out are null. An op that is not known here is Unimplemented.
absl::StatusOr<Constant> Fold(const onnx::NodeProto& node,
                              const std::vector<const Constant*>& inputs, const Path& folder);

// Whether the op may be one that only works on constants and shapes.
bool CanFold(const std::string& op);

// Whether the op only gives its input another shape, and that shape. `argument` is its second
// input.
bool OnlyReshapes(const std::string& op);
absl::StatusOr<Shape> NewShape(const onnx::NodeProto& node, const Shape& shape,
                               const Constant* argument);

// An axis counted from the front.
absl::StatusOr<int> AxisIn(int64_t axis, size_t rank);
// A Transpose's order of axes.
absl::StatusOr<std::vector<int>> Permutation(const onnx::NodeProto& node, size_t rank);

}  // namespace octavo
