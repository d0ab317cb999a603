#include "formats/onnx/import/importing.h"

#include <algorithm>

#include "base/layout.h"
#include "base/numbers.h"
#include "base/text.h"

namespace octavo {

absl::StatusOr<std::vector<Operand>> Importing::Operands(std::optional<size_t> count) const {
  std::vector<Operand> operands;
  for (size_t i = 0; i < constants.size(); ++i) {
    if (constant(i) != nullptr) operands.emplace_back(*constant(i));
    if (activation(i) != nullptr) operands.emplace_back(*activation(i));
  }
  if (operands.size() == count.value_or(constants.size())) return operands;
  return BadInput("it must have %s.",
                  Counted(static_cast<int64_t>(count.value_or(constants.size())), "input"));
}

absl::StatusOr<const Constant*> Importing::Weights(size_t i, size_t rank) const {
  const Constant* w = constant(i);
  if (w != nullptr && w->shape.size() == rank && !w->values.empty()) return w;
  return BadInput("its input %d must be constant weights with %d axes.", i + 1, rank);
}

// The first axis may also count the windows or the heads of one sample.
absl::Status Importing::CheckWithinSample(const Activation& t, const std::set<int>& axes) const {
  if (!axes.contains(0) || batch == 1 || (batch == 0 && t.full_shape()[0] > 1))
    return absl::OkStatus();
  return BadInput("it works across the samples of a batch.");
}

absl::StatusOr<int> Importing::AxisOf(const Activation& t, int64_t axis) const {
  ASSIGN_OR_RETURN(const int place, AxisIn(axis, t.rank()));
  RETURN_IF_ERROR(CheckWithinSample(t, {place}));
  return place;
}

absl::StatusOr<Activation> OnImages(Importing& n, const Activation& x,
                                    const std::function<ValueId(ValueId)>& op) {
  constexpr int64_t kMostImages = 256;
  const int64_t images = x.rank() == 4 ? x.shape[0] : 1;
  if ((x.rank() != 3 && x.rank() != 4) || images > kMostImages)
    return BadInput(
        "it works on a tensor of %s, and only sequences and up to %d images a sample are "
        "supported.",
        ToString(x.shape), kMostImages);
  const AxisList order = WithLast(x.rank(), 1);
  Values results;
  for (int64_t i = 0; i < images; ++i) {
    const Activation one = images == 1 ? x : n.arranger.Sliced(x, 0, i, 1);
    const Shape sizes = Permuted(one.shape, order);
    results.push_back(op(n.arranger.InOrder(one, order, {sizes.end() - 3, sizes.end()})));
  }
  RETURN_IF_ERROR(n.b.status());
  Shape sizes = n.b.SampleOf(results[0]);
  if (x.rank() == 4) sizes = Batched(images, sizes);
  const ValueId y = images == 1 ? results[0] : n.b.Op("concat", results, ConcatAttrs{1});
  return Stored(y, Permuted(sizes, InverseOrder(order)), order);
}

bool LooksLearned(Importing& n, const Constant& c) {
  const size_t distinct = std::set(c.values.begin(), c.values.end()).size();
  return !n.weights.tensors().empty() && distinct > 1 && 2 * distinct > c.values.size();
}

Activation Materialized(Importing& n, const Constant& c, const AxisList& order, bool learns) {
  const Shape shape = WithLeadingOnes(c.shape, order.size());
  Tensor values = Transposed(Constant{shape, c.values}.AsTensor(), order);
  if (!AllFinite(values.values<float>())) n.b.Fail(BadInput("its constant is not finite."));
  const Shape sample = AsSample(values.shape());
  // Only filters are stored with four axes.
  if (order.size() > 3) values = Tensor({DType::kFloat32, sample}, values.data());
  // A layer has one learned tensor of this kind.
  const bool is_free = n.b.graph().Find(n.b.graph().layer() + ".weight") == kNone;
  const ValueId fixed = learns && is_free ? n.weights.Weight("values", std::move(values))
                                          : n.b.Constant(std::move(values));
  return Stored(n.b.Repeated(fixed, sample), shape, order);
}

absl::StatusOr<Activation> Joined(Importing& n, std::vector<Operand> parts, int axis) {
  std::erase_if(parts, [](const Operand& part) { return Elements(FullShapeOf(part)) == 0; });
  Activation longest;
  for (Operand& part : parts) {
    if (AsActivation(part) == nullptr) continue;
    part = n.arranger.Settled(*AsActivation(part));
    if (longest.id == kNone || Elements(FullShapeOf(part)) > Elements(longest.shape))
      longest = *AsActivation(part);
  }
  RETURN_IF_ERROR(n.b.status());
  if (longest.id == kNone) return Misfit();
  if (parts.size() == 1) return longest;
  const AxisList order = n.arranger.OrderOf(longest);
  const int place = InverseOrder(order)[axis];
  Shape shape = longest.shape;
  shape[axis] = 0;
  Values inputs;
  AxesInSample around = {};
  for (const Operand& part : parts) {
    Shape own = FullShapeOf(part);
    if (own.size() != shape.size()) return Misfit();
    around = SampleAround(Permuted(own, order), place, place);
    own[axis] = shape[axis] += own[axis];
    if (own != shape) return Misfit();
    const Constant* c = AsConstant(part);
    const Activation x =
        c != nullptr ? Materialized(n, *c, order, LooksLearned(n, *c)) : *AsActivation(part);
    inputs.push_back(n.arranger.InOrder(x, order, around.sample));
  }
  const bool is_last = around.first == std::ssize(around.sample);
  return Stored(n.b.Op("concat", inputs, ConcatAttrs{is_last ? 0 : around.first}), shape, order);
}

}  // namespace octavo
