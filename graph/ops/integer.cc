// The straight-through estimator: rounding passes a gradient on, and saturation stops it.
#include <cmath>

#include "graph/ops/ops.h"

namespace octavo {
namespace {

Values RequantizeGradient(const Backward& b) {
  return b.graph.EmitAll("requantize_gradient", {b.dy[0], b.node.outputs[1]},
                         {b.GradientType(0), b.GradientType(1)});
}

Values QuantizeGradient(const Backward& b) {
  return {b.graph.Emit("quantize_gradient", {b.dy[0], b.node.inputs[0], b.node.inputs[1]},
                       b.GradientType(0), WidthOf(b.graph.type(b.node.outputs[0]).dtype))};
}

// The scale's gradient is scaled as in LSQ, so that it can share the weights' learning rate.
Values StraightThroughGradient(const Backward& b) {
  const Values& in = b.node.inputs;
  if (in.size() < 4) return QuantizeGradient(b);
  const TensorType x = b.graph.type(in[0]);
  const WidthAttrs width = WidthOf(b.graph.type(in[2]).dtype);
  const double factor = 1 / std::sqrt(static_cast<double>(Elements(SampleShape(x.shape))) *
                                      StoredRange(width.activation_bits).greatest);
  const ValueId parts =
      b.graph.Emit("scale_gradient", {b.dy[0], in[0], in[1]}, Floats(HandyColumns(x.elements())),
                   Attributes(width).With(RangeAttrs{Widen(factor)}));
  return {QuantizeGradient(b)[0], kNone, kNone, b.graph.Emit("column_sums", {parts}, Floats(1))};
}

Values ScaleAccumulatorsGradient(const Backward& b) {
  return {b.graph.Cast(b.dy[0], b.GradientType(0).dtype),
          b.graph.Emit("column_sums", {b.dy[0]}, b.GradientType(1))};
}

// A rounding offset counts in steps of its filter's scale.
Values QuantizeWeightsGradient(const Backward& b) {
  if (b.node.inputs.size() < 4) return PassGradient(b);
  return {b.dy[0], kNone, kNone,
          b.graph.Emit("scale_filters", {b.dy[0], b.node.outputs[1]}, b.GradientType(3))};
}

Values ScaleChannelsGradient(const Backward& b) {
  return {b.graph.Emit("scale_channels", {b.dy[0], b.node.inputs[1], b.node.inputs[2]},
                       b.GradientType(0))};
}

Values DequantizeGradient(const Backward& b) {
  return {b.graph.Cast(b.dy[0], b.GradientType(0).dtype)};
}

}  // namespace

void AddIntegerGradients(OpTable& table) {
  table.gradients["requantize"] = RequantizeGradient;
  table.gradients["quantize"] = QuantizeGradient;
  table.gradients["straight_through"] = StraightThroughGradient;
  table.gradients["scale_accumulators"] = ScaleAccumulatorsGradient;
  table.gradients["dequantize"] = DequantizeGradient;
  table.gradients["center"] = PassGradient;
  // The high bytes of a 16-bit activation carry the gradient of the whole value.
  table.gradients["split_bytes"] = table.gradients["join_accumulators"] = PassGradient;
  table.gradients["quantize_weights"] = QuantizeWeightsGradient;
  table.gradients["scale_channels"] = ScaleChannelsGradient;
  table.gradients["quantize_bias"] = PassGradient;
}

}  // namespace octavo
