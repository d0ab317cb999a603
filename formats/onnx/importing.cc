#include "formats/onnx/importing.h"

#include <algorithm>
#include <numeric>

namespace octavo {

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

Activation Importing::InOrder(const Activation& t, const AxisList& order) {
  const size_t added_axes = t.rank() == 3 ? 1 : 0;
  const auto reshaped = [&](ValueId id, const AxisList& axes) {
    Shape shape(1 + added_axes, 1);
    for (size_t i = 1; i < axes.size(); ++i) shape.push_back(t.shape[axes[i]]);
    if (b.graph().shape(id) == shape) return id;
    // So that it still fits after a head with other channels.
    if (const auto longest = std::ranges::max_element(shape);
        *longest > 1 && *longest == Elements(shape))
      *longest = -1;
    return b.Op("reshape", {id}, ReshapeAttrs{SampleShape(shape)});
  };
  const auto longer_than_one = [&](AxisList axes) {
    std::erase_if(axes, [&](int axis) { return t.shape[axis] == 1; });
    return axes;
  };
  ValueId id = t.id;
  if (longer_than_one(t.order) != longer_than_one(order)) {
    std::vector<int> places(added_axes, 1);
    for (size_t i = 1; i < order.size(); ++i)
      places.push_back(
          static_cast<int>(std::ranges::find(t.order, order[i]) - t.order.begin() + added_axes));
    id = b.Op("transpose", {reshaped(id, t.order)}, TransposeAttrs{places});
  }
  return {reshaped(id, order), t.shape, order};
}

absl::StatusOr<Activation> Importing::Operand(const Activation& t, const AxisList& order) {
  if (t.rank() < 2 || t.rank() > 4)
    return BadInput("it works on a tensor of %s, and only images and vectors are supported.",
                    ToString(t.shape));
  if (order[0] != 0) return BadInput("it works across the samples of a batch.");
  const Activation operand = InOrder(t, order);
  RETURN_IF_ERROR(b.status());
  return operand;
}

absl::StatusOr<Activation> Importing::Result(ValueId id, const Activation& operand) const {
  RETURN_IF_ERROR(b.status());
  Activation result = {id, operand.shape, operand.order};
  const Shape sizes = b.graph().shape(id);
  for (size_t i = 1; i < result.rank(); ++i)
    result.shape[result.order[i]] = sizes[sizes.size() - result.rank() + i];
  return result;
}

void Importing::Provide(ValueId output, std::vector<Tensor> values) {
  for (size_t i = 0; i < values.size() && b.status().ok(); ++i) {
    const Value& value = b.graph().value(b.graph().producer(output).inputs[1 + i]);
    if (value.type.elements() != values[i].type().elements())
      return b.Fail(
          BadInput("its weights of %s do not fit its input.", ToString(values[i].shape())));
    tensors[value.name] = Tensor(value.type, values[i].data());
  }
}

}  // namespace octavo
