// Works out the nodes of an ONNX graph whose inputs are all constants.
#pragma once

#include "formats/onnx/import/shapes.h"

namespace octavo {

// That output of the node. An op that is not known here is Unimplemented, as is Constant.
absl::StatusOr<Constant> Fold(const onnx::NodeProto& node, const Constants& inputs, int output = 0);

// Whether the op may be one that only works on constants and shapes.
bool CanFold(const std::string& op);

// The output of a Shape or a Size, whose input has that shape.
Constant ShapeAsked(const onnx::NodeProto& node, const Shape& shape);

// The output of a Constant or a ConstantOfShape. External data must lie in `folder`.
absl::StatusOr<Constant> StatedConstant(const onnx::NodeProto& node, const Constants& inputs,
                                        const Path& folder);

// Of an elementwise op that needs no attributes.
absl::StatusOr<Constant> Compute(const std::string& op, const Constants& inputs);
absl::StatusOr<Constant> WithAxesIn(const Constant& data, const AxisList& order);
absl::StatusOr<Constant> BroadcastTo(const Constant& data, const Shape& shape);
// With a size of 1 on each axis along which nothing changes.
Constant WithoutRepeats(Constant data);

}  // namespace octavo
