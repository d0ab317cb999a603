// What ONNX's ops do to shapes and axes, whether they work on constants or on activations.
#pragma once

#include <set>

#include "formats/onnx/import/constant.h"

namespace octavo {

using AxisList = std::vector<int>;

AxisList PlainOrder(size_t rank);
// The plain order, but for `axis`, which comes last.
AxisList WithLast(size_t rank, int axis);
// With axes of size 1 in front, until it has at least that rank.
Shape WithLeadingOnes(Shape shape, size_t rank);

// The error for inputs that no valid model has.
absl::Status Misfit();

// An axis counted from the front.
absl::StatusOr<int> AxisIn(int64_t axis, size_t rank);
// The shape that both broadcast to.
absl::StatusOr<Shape> BroadcastTogether(Shape a, Shape b);
// A Transpose's order of axes.
absl::StatusOr<AxisList> Permutation(const onnx::NodeProto& node, size_t rank);

// Whether the op only gives its input another shape, and that shape. `argument` is its second
// input.
bool OnlyReshapes(const std::string& op);
absl::StatusOr<Shape> NewShape(const onnx::NodeProto& node, const Shape& shape,
                               const Constant* argument);

// Evenly spaced places along an axis.
struct Selection {
  int axis;
  int64_t first, step, count;
};
// What a Slice, or that output of a Split, takes of a tensor of `shape`.
absl::StatusOr<std::vector<Selection>> SelectionsOf(const onnx::NodeProto& node, const Shape& shape,
                                                    const Constants& inputs, int output);

// Of a Reduce op or a global pool. `argument` is its second input.
absl::StatusOr<std::set<int>> ReducedAxes(const onnx::NodeProto& node, size_t rank,
                                          const Constant* argument);
Shape ReducedShape(const onnx::NodeProto& node, const Shape& shape, const std::set<int>& axes);

}  // namespace octavo
