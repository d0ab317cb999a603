// ONNX's means, sums, lengths and extremes over axes, and its global pools.
#include <algorithm>
#include <cmath>

#include "base/layout.h"
#include "formats/onnx/import/arithmetic.h"

namespace octavo {

namespace {

// The mean or the largest value over those axes, which keep a size of 1.
Activation Reduced(Importing& n, const Activation& x, const std::set<int>& axes, bool averages) {
  const auto is_reduced = [&](int axis) { return axes.contains(axis); };
  AxisList order = n.arranger.OrderOf(x);
  const auto first =
      std::ranges::find_if(order, [&](int axis) { return is_reduced(axis) && x.shape[axis] > 1; });
  if (first == order.end()) return x;
  const auto place = static_cast<int>(first - order.begin());
  const auto last =
      static_cast<int>(std::stable_partition(first, order.end(), is_reduced) - order.begin()) - 1;
  const Shape sizes = Permuted(x.shape, order);
  const Shape rows = {Elements({sizes.begin(), sizes.begin() + place}),
                      Elements({sizes.begin() + place, sizes.begin() + last + 1}),
                      Elements({sizes.begin() + last + 1, sizes.end()})};
  Shape shape = x.shape;
  for (const int axis : axes) shape[axis] = 1;
  ValueId y = kNone;
  if (rows[0] == 1) {
    const bool is_image = sizes.size() == 4 && sizes[0] == 1 && sizes[3] == rows[2];
    y = n.b.Op(averages ? "global_avg_pool" : "global_max_pool",
               {n.arranger.InOrder(x, order, is_image ? SampleShape(sizes) : rows)});
  } else if (averages) {
    const AxesInSample around = SampleAround(sizes, place, last);
    y = n.b.Op("mean", {n.arranger.InOrder(x, order, around.sample)},
               MeanAttrs{{around.first, around.last}});
  } else {
    y = n.b.Op("max_pool", {n.arranger.InOrder(x, order, rows)},
               WindowAttrs{.kernel = {1, static_cast<int>(rows[1])}});
  }
  return Stored(y, shape, order);
}

absl::StatusOr<Operand> ImportReduction(Importing& n) {
  const std::string& op = n.node.op_type();
  ASSIGN_OR_RETURN(const std::set<int> axes, ReducedAxes(n.node, n.x().rank(), n.constant(1)));
  RETURN_IF_ERROR(n.CheckWithinSample(n.x(), axes));
  const Shape shape = ReducedShape(n.node, n.x().shape, axes);
  const bool squares = op == "ReduceL2" || op == "ReduceSumSquare",
             sums = squares || op == "ReduceSum" || op == "ReduceL1";
  const auto scaled = [&](ValueId id, float factor) {
    return factor == 1 ? id : n.b.Scaled(id, {factor}, {0});
  };
  const float sign = op == "ReduceMin" ? -1 : 1;
  ValueId terms = scaled(n.x().id, sign);
  if (squares) terms = n.b.Op("mul", {terms, terms});
  if (op == "ReduceL1") terms = n.b.Op("abs", {terms});
  Activation y = Reduced(n, InPlaceOf(n.x(), terms), axes,
                         sums || op == "ReduceMean" || op == "GlobalAveragePool");
  const int64_t count = Elements(n.x().shape) / Elements(shape);
  y.id = scaled(y.id, sums ? static_cast<float>(count) : sign);
  if (op == "ReduceL2") y.id = n.b.Power(y.id, 0.5F);
  return Reshaped(y, shape);
}

// The logarithm of a quantized softmax would lose all small values.
absl::StatusOr<Operand> ImportLogSoftmax(Importing& n) {
  ASSIGN_OR_RETURN(const int first,
                   n.AxisOf(n.x(), n.attributes.Int("axis", n.opset < 13 ? 1 : -1)));
  std::set<int> axes = {first};
  for (int axis = first; n.opset < 13 && axis < std::ssize(n.x().shape); ++axis) axes.insert(axis);
  ASSIGN_OR_RETURN(const Operand lowered,
                   SumOf(n, n.x(), Rescaled(n, Reduced(n, n.x(), axes, /*averages=*/false), -1)));
  const Activation& x = *AsActivation(lowered);
  Activation level = Reduced(n, InPlaceOf(x, n.b.Op("exp", {x.id})), axes, /*averages=*/true);
  level.id = n.b.Op("log", {level.id});
  const int64_t count = Elements(x.shape) / Elements(level.shape);
  return SumOf(n, x, Rescaled(n, level, -1, -std::log(count)));
}

}  // namespace

void AddReductionImporters(Importers& importers) {
  for (const char* op : {"ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceL1",
                         "ReduceL2", "ReduceSumSquare", "GlobalAveragePool", "GlobalMaxPool"})
    importers[op] = {ImportReduction};
  importers["LogSoftmax"] = {ImportLogSoftmax};
}

}  // namespace octavo
