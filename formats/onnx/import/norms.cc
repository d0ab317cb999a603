#include "formats/onnx/import/norms.h"

#include <algorithm>

#include "formats/onnx/import/fold.h"
#include "kernels/portable/normalization.h"

namespace octavo {

namespace {

// Several axes become one for the length of the op.
absl::StatusOr<Activation> OverAxes(Importing& n, const Activation& x, const std::set<int>& axes,
                                    const std::function<ValueId(ValueId)>& op) {
  RETURN_IF_ERROR(n.CheckWithinSample(x, axes));
  if (axes.size() == 1) {
    const Activation rows = n.arranger.WithAxisLast(x, *axes.begin());
    return InPlaceOf(rows, op(rows.id));
  }
  AxisList order = n.arranger.OrderOf(x);
  std::erase_if(order, [&](int axis) { return axes.contains(axis); });
  order.insert(order.end(), axes.begin(), axes.end());
  int64_t size = 1;
  for (const int axis : axes) size *= x.shape[axis];
  return Stored(op(n.arranger.InOrder(x, order, {Elements(x.shape) / size, size})), x.shape, order);
}

std::set<int> AxesFrom(int first, size_t rank) {
  const AxisList all = PlainOrder(rank);
  return {all.begin() + first, all.end()};
}

absl::StatusOr<Operand> ImportBatchNorm(Importing& n) {
  std::vector<Tensor> values;
  for (size_t i = 1; i <= 4; ++i) {
    ASSIGN_OR_RETURN(const Constant* given, n.Weights(i, 1));
    values.push_back(given->AsTensor());
  }
  ASSIGN_OR_RETURN(const int axis, n.AxisOf(n.x(), 1));
  const Activation x = n.arranger.WithAxisLast(n.x(), axis);
  const ValueId y =
      n.b.BatchNorm(x.id, "", n.attributes.Float("epsilon", 1e-5F),
                    std::clamp(1.0 - n.attributes.Float("momentum", 0.9F), 1e-3, 1.0));
  values.emplace_back(TensorType{DType::kInt64, {}});
  n.weights.Provide(y, std::move(values));
  return InPlaceOf(x, y);
}

// LayerNormalization and RMSNormalization.
absl::StatusOr<Operand> ImportLayerNorm(Importing& n) {
  ASSIGN_OR_RETURN(const int axis, AxisIn(n.attributes.Int("axis", -1), n.x().rank()));
  if (n.constant(1) == nullptr) return Misfit();
  const Shape normalized(n.x().shape.begin() + axis, n.x().shape.end());
  ASSIGN_OR_RETURN(const Constant factor, BroadcastTo(*n.constant(1), normalized));
  ASSIGN_OR_RETURN(const Constant shift,
                   BroadcastTo(n.constant(2) != nullptr ? *n.constant(2) : Scalar(0), normalized));
  if (Elements(factor.shape) != Elements(normalized) ||
      Elements(shift.shape) != Elements(normalized))
    return BadInput("its scale and bias must have the shape %s.", ToString(normalized));
  return Standardized(
      n, n.x(), AxesFrom(axis, n.x().rank()),
      {n.attributes.Float("epsilon", 1e-5F), n.node.op_type() == "LayerNormalization"},
      {factor.Floats(), shift.Floats()});
}

// GroupNormalization, and InstanceNormalization, which has a group for each channel.
absl::StatusOr<Operand> ImportGroupNorm(Importing& n) {
  ASSIGN_OR_RETURN(const Constant* factor, n.Weights(1, 1));
  ASSIGN_OR_RETURN(const Constant* shift, n.Weights(2, 1));
  const Shape& shape = n.x().shape;
  if (shape.size() < 2) return Misfit();
  const int64_t groups = n.attributes.Int("num_groups", shape[1]), given = factor->shape[0];
  if (groups < 1 || shape[1] % groups != 0 || shape[1] % given != 0 ||
      shift->shape != factor->shape)
    return Misfit();
  const Activation rows = Reshaped(n.x(), {shape[0], groups, Elements(shape) / shape[0] / groups});
  ASSIGN_OR_RETURN(Activation y,
                   Standardized(n, rows, {2}, {n.attributes.Float("epsilon", 1e-5F)}));
  y.shape = shape;
  // PyTorch writes a group norm as an instance norm without weights, and then its own.
  const bool changes_nothing =
      factor->IsUniform() && factor->values[0] == 1 && shift->IsUniform() && shift->values[0] == 0;
  if (changes_nothing && !n.node.input(1).ends_with(".weight")) return y;
  y = n.arranger.WithAxisLast(y, 1);
  y.id = n.b.LearnedScale(y.id);
  const auto by_channel = [&](const Constant* c) {
    std::vector<float> values(shape[1]);
    for (int64_t i = 0; i < shape[1]; ++i)
      values[i] = static_cast<float>(c->values[i * given / shape[1]]);
    return FloatVector(values);
  };
  n.weights.Provide(y.id, {by_channel(factor), by_channel(shift)});
  return y;
}

absl::StatusOr<Operand> ImportLpNorm(Importing& n) {
  if (n.attributes.Int("p", 2) != 2) return BadInput("its p is not 2.");
  ASSIGN_OR_RETURN(const int axis, AxisIn(n.attributes.Int("axis", -1), n.x().rank()));
  return AtUnitLength(n, n.x(), {axis});
}

}  // namespace

absl::StatusOr<Activation> Standardized(Importing& n, const Activation& x,
                                        const std::set<int>& axes, LayerNormAttrs attributes,
                                        const NormWeights& weights) {
  return OverAxes(n, x, axes, [&](ValueId rows) {
    if (weights.factor.empty()) return n.b.Op("standardize", {rows}, attributes);
    const ValueId factor = n.weights.Weight("layer_norm", FloatVector(weights.factor));
    return n.b.Op("layer_norm", {rows, factor, n.weights.Bias(factor, FloatVector(weights.shift))},
                  attributes);
  });
}

absl::StatusOr<Activation> AtUnitLength(Importing& n, const Activation& x,
                                        const std::set<int>& axes) {
  return OverAxes(n, x, axes, [&](ValueId rows) { return n.b.Op("l2_normalize", {rows}); });
}

void AddNormImporters(Importers& importers) {
  const auto with_weights = [](auto import) { return Importer{import, Importer::kSettled, true}; };
  importers["BatchNormalization"] = with_weights(ImportBatchNorm);
  importers["LayerNormalization"] = importers["RMSNormalization"] = with_weights(ImportLayerNorm);
  importers["GroupNormalization"] = importers["InstanceNormalization"] =
      with_weights(ImportGroupNorm);
  importers["LpNormalization"] = {ImportLpNorm};
}

}  // namespace octavo
