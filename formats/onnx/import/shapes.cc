#include "formats/onnx/import/shapes.h"

#include <algorithm>
#include <numeric>

namespace octavo {

namespace {

absl::StatusOr<Shape> Reshaped(const Shape& shape, Shape sizes, bool zero_copies) {
  for (size_t i = 0; zero_copies && i < std::min(sizes.size(), shape.size()); ++i) {
    if (sizes[i] == 0) sizes[i] = shape[i];
  }
  if (const auto open = std::ranges::find(sizes, -1); open != sizes.end()) {
    *open = 1;
    if (IsSane(sizes) && Elements(sizes) > 0) *open = Elements(shape) / Elements(sizes);
  }
  if (sizes.size() <= 8 && IsSane(sizes) && Elements(sizes) == Elements(shape)) return sizes;
  return BadInput("it cannot reshape %s to %s.", ToString(shape),
                  sizes.size() > 8 ? "over 8 axes" : ToString(sizes));
}

absl::StatusOr<std::vector<Selection>> SelectionsOfSlice(const Shape& shape, const Constants& in) {
  if (in.size() < 3 || in[1] == nullptr || in[2] == nullptr) return Misfit();
  const Shape starts = in[1]->Ints(), ends = in[2]->Ints();
  Shape axes(starts.size()), steps(starts.size(), 1);
  std::iota(axes.begin(), axes.end(), 0);
  if (in.size() > 3 && in[3] != nullptr) axes = in[3]->Ints();
  if (in.size() > 4 && in[4] != nullptr) steps = in[4]->Ints();
  if (std::set{starts.size(), ends.size(), axes.size(), steps.size()}.size() > 1 ||
      std::ranges::count(steps, 0) > 0)
    return Misfit();
  std::vector<Selection> selections;
  for (size_t i = 0; i < starts.size(); ++i) {
    ASSIGN_OR_RETURN(const int axis, AxisIn(axes[i], shape.size()));
    if (std::ranges::count(selections, axis, &Selection::axis) > 0) return Misfit();
    const int64_t size = shape[axis], back = steps[i] < 0 ? 1 : 0;
    const auto place = [&](int64_t at) {
      return std::clamp(at < 0 ? at + size : at, -back, size - back);
    };
    const int64_t length = (place(ends[i]) - place(starts[i])) * (1 - 2 * back);
    selections.push_back({axis, place(starts[i]), steps[i],
                          CeilDivide(std::max<int64_t>(0, length), std::abs(steps[i]))});
  }
  return selections;
}

absl::StatusOr<Selection> SelectionOfSplit(const onnx::NodeProto& node, const Shape& shape,
                                           const Constant* argument, int output) {
  const NodeAttributes a(node);
  ASSIGN_OR_RETURN(const int axis, AxisIn(a.Int("axis", 0), shape.size()));
  const Shape sizes = argument != nullptr ? argument->Ints() : a.Ints("split");
  if (sizes.empty()) {
    const int64_t each = CeilDivide(shape[axis], node.output_size());
    return Selection{axis, output * each, 1,
                     std::clamp<int64_t>(shape[axis] - output * each, 0, each)};
  }
  if (std::ssize(sizes) != node.output_size() || std::ranges::min(sizes) < 0 ||
      std::reduce(sizes.begin(), sizes.end()) != shape[axis])
    return Misfit();
  return Selection{axis, std::reduce(sizes.begin(), sizes.begin() + output), 1, sizes[output]};
}

}  // namespace

AxisList PlainOrder(size_t rank) {
  AxisList order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

AxisList WithLast(size_t rank, int axis) {
  AxisList order = PlainOrder(rank);
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return order;
}

Shape WithLeadingOnes(Shape shape, size_t rank) {
  shape.insert(shape.begin(), std::max(rank, shape.size()) - shape.size(), 1);
  return shape;
}

absl::Status Misfit() {
  return BadInput("its inputs do not fit each other. Export the model again.");
}

absl::StatusOr<Shape> BroadcastTogether(Shape a, Shape b) {
  if (a.size() < b.size()) std::swap(a, b);
  for (auto x = a.rbegin(), y = b.rbegin(); y != b.rend(); ++x, ++y) {
    if (*x != *y && *x != 1 && *y != 1) return Misfit();
    if (*x == 1) *x = *y;
  }
  return a;
}

absl::StatusOr<int> AxisIn(int64_t axis, size_t rank) {
  const int64_t place = axis < 0 ? axis + static_cast<int64_t>(rank) : axis;
  if (place >= 0 && place < static_cast<int64_t>(rank)) return static_cast<int>(place);
  return BadInput("it names the axis %d of a tensor with %d.", axis, rank);
}

absl::StatusOr<AxisList> Permutation(const onnx::NodeProto& node, size_t rank) {
  Shape reversed(rank);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  const Shape order = NodeAttributes(node).Ints("perm", reversed);
  if (order.size() != rank || !std::ranges::is_permutation(order, reversed)) return Misfit();
  return AxisList(order.begin(), order.end());
}

bool OnlyReshapes(const std::string& op) {
  return op == "Reshape" || op == "Flatten" || op == "Squeeze" || op == "Unsqueeze";
}

absl::StatusOr<Shape> NewShape(const onnx::NodeProto& node, const Shape& shape,
                               const Constant* argument) {
  const NodeAttributes a(node);
  const Shape given = argument != nullptr ? argument->Ints() : a.Ints("axes");
  if (node.op_type() == "Reshape") return Reshaped(shape, given, a.Int("allowzero", 0) == 0);
  if (node.op_type() == "Flatten") {
    ASSIGN_OR_RETURN(const int axis, a.Int("axis", 1) == std::ssize(shape)
                                         ? static_cast<int>(shape.size())
                                         : AxisIn(a.Int("axis", 1), shape.size()));
    return Shape{Elements({shape.begin(), shape.begin() + axis}),
                 Elements({shape.begin() + axis, shape.end()})};
  }
  const bool adds = node.op_type() == "Unsqueeze";
  const size_t rank = shape.size() + (adds ? given.size() : 0);
  std::set<size_t> axes;
  for (const int64_t axis : given) {
    ASSIGN_OR_RETURN(const int place, AxisIn(axis, rank));
    if (!axes.insert(place).second) return Misfit();
  }
  Shape sizes;
  for (size_t i = 0, next = 0; i < rank; ++i) {
    if (adds) sizes.push_back(axes.contains(i) ? 1 : shape[next++]);
    if (!adds && (given.empty() ? shape[i] != 1 : !axes.contains(i))) sizes.push_back(shape[i]);
  }
  return Reshaped(shape, sizes, /*zero_copies=*/false);
}

absl::StatusOr<std::vector<Selection>> SelectionsOf(const onnx::NodeProto& node, const Shape& shape,
                                                    const Constants& inputs, int output) {
  if (node.op_type() == "Slice") return SelectionsOfSlice(shape, inputs);
  ASSIGN_OR_RETURN(const Selection part,
                   SelectionOfSplit(node, shape, inputs.size() > 1 ? inputs[1] : nullptr, output));
  return std::vector{part};
}

absl::StatusOr<std::set<int>> ReducedAxes(const onnx::NodeProto& node, size_t rank,
                                          const Constant* argument) {
  const NodeAttributes a(node);
  std::set<int> axes;
  for (const int64_t axis : argument != nullptr ? argument->Ints() : a.Ints("axes")) {
    ASSIGN_OR_RETURN(const int place, AxisIn(axis, rank));
    axes.insert(place);
  }
  if (!axes.empty() || a.Int("noop_with_empty_axes", 0) != 0) return axes;
  for (size_t axis = node.op_type().starts_with("Global") ? 2 : 0; axis < rank; ++axis)
    axes.insert(static_cast<int>(axis));
  return axes;
}

Shape ReducedShape(const onnx::NodeProto& node, const Shape& shape, const std::set<int>& axes) {
  const bool keeps_axes = NodeAttributes(node).Int("keepdims", 1) != 0;
  Shape reduced;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (keeps_axes || !axes.contains(axis))
      reduced.push_back(axes.contains(axis) ? 1 : shape[axis]);
  }
  return reduced;
}

}  // namespace octavo
