// max_pool and avg_pool give images; global_max_pool and global_avg_pool give vectors. mean keeps
// the axes that it averages, with a size of 1.
#include "graph/ops/ops.h"
#include "kernels/portable/quant_params.h"
#include "kernels/portable/window.h"

namespace octavo {
namespace {

constexpr int64_t kMostAveraged =
    INT32_MAX / kQuantMax;  // The sum of quantized values is an int32.

absl::StatusOr<Shape> PoolShape(const Graph& g, const Node& node) {
  const Shape x = g.shape(node.inputs[0]);
  ASSIGN_OR_RETURN(Shape y, WindowShape(x, node.attrs<WindowAttrs>(), x.back()));
  const Window window = WindowOf(x, node.attrs<WindowAttrs>());
  if (window.y.dilation != 1 || window.x.dilation != 1 ||
      int64_t{window.y.kernel} * window.x.kernel > INT16_MAX)
    return BadInput("its window is dilated, or has over %d pixels.", INT16_MAX);
  for (const WindowAxis& axis : {window.y, window.x}) {
    if (std::max(axis.before, axis.after) < axis.kernel) continue;
    return BadInput(
        "a padding of %d leaves windows of size %d with nothing in them. Use at most %d.",
        std::max(axis.before, axis.after), axis.kernel, axis.kernel - 1);
  }
  return y;
}

absl::StatusOr<Shape> AveragePoolShape(const Graph& g, const Node& node) {
  ASSIGN_OR_RETURN(Shape y, PoolShape(g, node));
  const Window window = WindowOf(g.shape(node.inputs[0]), node.attrs<WindowAttrs>());
  if (!window.padded() || window.IsSame()) return y;
  return BadInput(
      "no integer runtime averages with this padding or ceil_mode on %dx%d pixels. Use 'same' or "
      "'valid', after a pad layer if need be.",
      window.y.in, window.x.in);
}

template <int64_t kMostPixels>
absl::StatusOr<Shape> GlobalPoolShape(const Graph& g, const Node& node) {
  const Shape x = g.shape(node.inputs[0]);
  RETURN_IF_ERROR(WindowShape(x, {}, x.back()).status());
  if (x[1] * x[2] <= kMostPixels) return Shape{x[0], x[3]};
  return BadInput(
      "it pools %dx%d pixels, and the limit is %d. Put a max_pool or avg_pool before it.", x[1],
      x[2], kMostPixels);
}

ValueId LowerMaxPool(Lowering& to, const Node& node, const TensorType& output) {
  return to.graph.EmitAll("max_pool", node.inputs, {output, output.As(DType::kInt16)},
                          node.attributes)[0];
}

ValueId LowerGlobalMaxPool(Lowering& to, const Node& node, const TensorType& output) {
  const TensorType pixel = {output.dtype, {output.shape[0], 1, 1, output.shape[1]}};
  return to.graph.View(LowerMaxPool(to, node, pixel), output.shape);
}

ValueId LowerGlobalAveragePool(Lowering& to, const Node& node, const TensorType& output) {
  return to.graph.Emit("avg_pool", node.inputs, output);
}

Accumulators MeanAccumulators(Lowering& to, const Node& node, const Shape& output,
                              ValueId output_qparams) {
  StepGraph& g = to.graph;
  const ValueId x = node.inputs[0], qparams = g.value(x).qparams;
  const auto pixels = static_cast<int>(g.shape(x)[1] * g.shape(x)[2]);
  return {g.Emit("pixel_accumulators", {x, qparams}, {DType::kInt32, output}),
          g.Emit(to.NameOf("mean_multipliers"), {qparams, output_qparams}, MultipliersFor(output),
                 CountAttrs{pixels}),
          to.is_for_xnnpack()};
}

absl::StatusOr<Shape> MeanShape(const Graph& g, const Node& node) {
  Shape y = g.shape(node.inputs[0]);
  const auto [first, last] = node.attrs<MeanAttrs>().axes;
  if (first < 1 || last < first || last >= std::ssize(y))
    return BadInput("its input of %s lacks the axes that it averages.", ToString(SampleShape(y)));
  const int64_t count = Elements({y.begin() + first, y.begin() + last + 1});
  if (count > kMostAveraged)
    return BadInput("it averages %d values, and the limit is %d. Pool before it.", count,
                    kMostAveraged);
  std::fill(y.begin() + first, y.begin() + last + 1, 1);
  return y;
}

Node AsGlobalPool(StepGraph& g, const Node& mean) {
  const ValueId x = mean.inputs[0];
  return {.inputs = {g.View(x, AsPooled(g.shape(x), mean.attrs<MeanAttrs>()))}};
}

ValueId LowerMean(Lowering& to, const Node& node, const TensorType& output) {
  return LowerGlobalAveragePool(to, AsGlobalPool(to.graph, node), output);
}

Accumulators AxesMeanAccumulators(Lowering& to, const Node& node, const Shape& output,
                                  ValueId output_qparams) {
  return MeanAccumulators(to, AsGlobalPool(to.graph, node), output, output_qparams);
}

Values MaxPoolGradient(const Backward& b) {
  return {b.graph.Emit("max_pool_gradient", {b.dy[0], b.node.outputs[1]}, b.GradientType(0),
                       b.node.attributes)};
}

Values AveragePoolGradient(const Backward& b) {
  return {b.graph.Emit("avg_pool_gradient", {b.dy[0]}, b.GradientType(0), b.node.attributes)};
}

}  // namespace

Shape AsPooled(const Shape& x, const MeanAttrs& mean) {
  const auto first = x.begin() + mean.axes[0], end = x.begin() + mean.axes[1] + 1;
  if (x.size() == 4 && first == x.begin() + 1 && end == x.end() - 1) return x;
  return {Elements({x.begin(), first}), Elements({first, end}), 1, Elements({end, x.end()})};
}

void AddPoolingOps(OpTable& table) {
  table.ops["max_pool"] = {.attributes = AttributeNames<WindowAttrs>(),
                           .shape = PoolShape,
                           .lower = LowerMaxPool,
                           .quant = QuantRule::kSameQParams};
  table.ops["avg_pool"] = {.attributes = AttributeNames<WindowAttrs>(),
                           .shape = AveragePoolShape,
                           .quant = QuantRule::kSameQParams,
                           .averages = true};
  // The winning tap is an int16.
  table.ops["global_max_pool"] = {.shape = GlobalPoolShape<INT16_MAX>,
                                  .lower = LowerGlobalMaxPool,
                                  .quant = QuantRule::kSameQParams};
  table.ops["global_avg_pool"] = {.shape = GlobalPoolShape<kMostAveraged>,
                                  .lower = LowerGlobalAveragePool,
                                  .quant = QuantRule::kAccumulated,
                                  .accumulators = MeanAccumulators};
  table.ops["mean"] = {.attributes = AttributeNames<MeanAttrs>(),
                       .shape = MeanShape,
                       .lower = LowerMean,
                       .quant = QuantRule::kAccumulated,
                       .accumulators = AxesMeanAccumulators};
  for (const char* op : {"max_pool", "avg_pool", "global_max_pool", "global_avg_pool"})
    table.ops[op].passes_factors = true;
  table.gradients["max_pool"] = MaxPoolGradient;
  table.gradients["avg_pool"] = table.gradients["pixel_accumulators"] = AveragePoolGradient;
}

}  // namespace octavo
