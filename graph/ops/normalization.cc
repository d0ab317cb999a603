// batch_norm(x, gamma, beta, running mean, running variance, count of updates), over all axes but
// the last.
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
  table.gradients["live_batch_norm"] = LiveGradient;
  table.gradients["frozen_batch_norm"] = FrozenGradient;
  table.gradients["affine"] = AffineGradient;
  table.gradients["scale_filters"] = ScaleFiltersGradient;
}

}  // namespace octavo
