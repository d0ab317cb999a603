// batch_norm(x, gamma, beta, running mean, running variance, count of updates), over all axes but
// the last, and layer_norm(x, gamma, beta), over the last.
#include "kernels/portable/normalization.h"

#include <cmath>

#include "graph/ops/ops.h"

namespace octavo {
namespace {

Affine Frozen(StepGraph& g, const Node& node) {
  const Values& in = node.inputs;
  const Values out = g.EmitAll("frozen_batch_norm", {in[1], in[2], in[3], in[4]},
                               {g.type(in[1]), g.type(in[1])}, node.attributes);
  return {out[0], out[1]};
}

ValueId LowerBatchNorm(Lowering& to, const Node& node, const TensorType& output) {
  StepGraph& g = to.graph;
  const Values& in = node.inputs;
  if (!to.live_statistics || !to.live_statistics(g.value(in[5]).name)) {
    const Affine frozen = Frozen(g, node);
    return g.Emit("affine", {in[0], frozen.factor, frozen.shift}, output);
  }
  const TensorType statistics = {DType::kFloat32, {2, output.columns()}};
  const Values out = g.EmitAll("live_batch_norm", {in[0], in[1], in[2]},
                               {output, statistics, g.type(in[1])}, node.attributes);
  const auto count = static_cast<double>(output.rows());
  g.EmitInto("update_statistics", {g.Gather(out[1])}, {in[3], in[4], in[5]},
             node.attributes.With(UnbiasAttrs{Widen(count / std::max(1.0, count - 1))}));
  return out[0];
}

Values LiveGradient(const Backward& b) {
  const Node& node = b.node;
  const TensorType channels = b.GradientType(1);
  const Values out = b.graph.EmitAll(
      "live_batch_norm_gradient", {b.dy[0], node.inputs[0], node.outputs[1], node.outputs[2]},
      {b.GradientType(0), channels, channels, channels}, node.attributes);
  return {out[0], out[1], out[2]};
}

Values FrozenGradient(const Backward& b) {
  const Values& in = b.node.inputs;
  return {b.graph.Emit("frozen_batch_norm_gradient", {b.dy[0], b.dy[1], in[2], in[3]},
                       b.GradientType(0), b.node.attributes),
          b.dy[1]};
}

Values AffineGradient(const Backward& b) {
  return b.graph.EmitAll("affine_gradient", {b.dy[0], b.node.inputs[0], b.node.inputs[1]},
                         {b.GradientType(0), b.GradientType(1), b.GradientType(2)});
}

Values ScaleFiltersGradient(const Backward& b) {
  return b.graph.EmitAll("scale_filters_gradient", {b.dy[0], b.node.inputs[0], b.node.inputs[1]},
                         {b.GradientType(0), b.GradientType(1)});
}

absl::StatusOr<Shape> LayerNormShape(const Graph& g, const Node& node) {
  const double epsilon = node.attrs<LayerNormAttrs>().epsilon;
  if (!(epsilon >= 1e-30 && epsilon <= 1))
    return BadInput("its epsilon is %g, but must be above 0 and at most 1.", epsilon);
  if (g.type(node.inputs[0]).columns() == 1)
    return BadInput(
        "it normalizes a single channel, which leaves nothing of it. Put the values that belong "
        "together on the last axis.");
  return SameShape(g, node);
}

ValueId LowerLayerNorm(Lowering& to, const Node& node, const TensorType& output) {
  const Values standardized =
      to.graph.EmitAll("standardize_rows", {node.inputs[0]},
                       {output, {DType::kFloat32, {2, output.rows()}}}, node.attributes);
  return to.graph.Emit("affine", {standardized[0], node.inputs[1], node.inputs[2]}, output);
}

Values StandardizeRowsGradient(const Backward& b) {
  const Values& out = b.node.outputs;
  return {b.graph.EmitAll("standardize_rows_gradient", {b.dy[0], out[0], out[1]},
                          {b.GradientType(0), b.graph.type(out[1])})[0]};
}

// Over C channels, c / sqrt(variance + epsilon) is sqrt(C) times the centred values c at unit
// length, once they have one more channel that holds sqrt(C * epsilon). An integer l2_normalize
// keeps its sum of squares in int32, whereas an int8 variance would round quiet rows to zero.
ValueId DecomposeLayerNorm(ModelGraph& model, const Node& node) {
  const ValueId x = node.inputs[0];
  const Shape shape = model.shape(x);
  const auto channels = static_cast<double>(shape.back());
  const auto filled = [&](const Shape& size, double value) {
    Tensor tensor({DType::kFloat32, size});
    std::ranges::fill(tensor.values<float>(), static_cast<float>(value));
    return model.Constant(std::move(tensor),
                          size.size() == 4 ? Layout::kChannelsLast : Layout::kPlain);
  };
  const auto scaled = [&](ValueId y, double factor, double shift) {
    const Shape size = {model.shape(y).back()};
    return MustApply(model, "affine", {y, filled(size, factor), filled(size, shift)});
  };
  const ValueId minus_mean =
      model.IsImage(x)
          ? MustApply(model, "conv", {x, filled({1, 1, 1, shape.back()}, -1 / channels)},
                      WindowAttrs{.kernel = {1, 1}})
          : MustApply(model, "dense", {x, filled({1, shape.back()}, -1 / channels)});
  const ValueId centred = MustApply(model, "add", {x, minus_mean});
  const ValueId extra =
      scaled(minus_mean, 0, std::sqrt(channels * node.attrs<LayerNormAttrs>().epsilon));
  const ValueId unit =
      MustApply(model, "l2_normalize", {MustApply(model, "concat", {centred, extra})});
  const ValueId kept = MustApply(model, "slice", {unit},
                                 SliceAttrs{.axis = static_cast<int>(shape.size()) - 1,
                                            .size = static_cast<int>(shape.back())});
  return MustApply(model, "affine",
                   {scaled(kept, std::sqrt(channels), 0), node.inputs[1], node.inputs[2]});
}

}  // namespace

void AddNormalizationOps(OpTable& table) {
  table.ops["batch_norm"] = {.fixed = {{.name = "weight", .initial = 1},
                                       {"bias"},
                                       {"running_mean", FixedInput::kStatistic},
                                       {"running_var", FixedInput::kStatistic, 1},
                                       {"num_batches_tracked", FixedInput::kCounter}},
                             .attributes = AttributeNames<BatchNormAttrs>(),
                             .shape = SameShape,
                             .lower = LowerBatchNorm,
                             .quant = QuantRule::kAffine,
                             .affine = Frozen};
  table.ops["layer_norm"] = {
      .fixed = {{.name = "weight", .initial = 1}, {"bias"}},
      .attributes = AttributeNames<LayerNormAttrs>(),
      .shape = LayerNormShape,
      .lower = LowerLayerNorm,
      .quant = QuantRule::kMapped,
      .decompose = DecomposeLayerNorm,
      // There, a step of the decomposition is a quarter of a standard deviation.
      .most_integer_channels = 1024};
  table.gradients["standardize_rows"] = StandardizeRowsGradient;
  table.gradients["live_batch_norm"] = LiveGradient;
  table.gradients["frozen_batch_norm"] = FrozenGradient;
  table.gradients["affine"] = AffineGradient;
  table.gradients["scale_filters"] = ScaleFiltersGradient;
}

}  // namespace octavo
