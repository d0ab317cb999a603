// The straight-through estimator: rounding passes a gradient on, and saturation stops it.
#include "graph/ops/ops.h"

namespace octavo {
namespace {

Values RequantizeGradient(const Backward& b) {
  return b.graph.EmitAll("requantize_gradient", {b.dy[0], b.node.outputs[1]},
                         {b.GradientType(0), b.GradientType(1)});
}

Values QuantizeGradient(const Backward& b) {
  return {b.graph.Emit("quantize_gradient", {b.dy[0], b.node.inputs[0], b.node.inputs[1]},
                       b.GradientType(0))};
}

Values DequantizeGradient(const Backward& b) {
  return {b.graph.Cast(b.dy[0], b.GradientType(0).dtype)};
}

}  // namespace

void AddIntegerGradients(OpTable& table) {
  table.gradients["requantize"] = RequantizeGradient;
  table.gradients["quantize"] = table.gradients["straight_through"] = QuantizeGradient;
  table.gradients["dequantize"] = DequantizeGradient;
  table.gradients["center"] = PassGradient;
  table.gradients["quantize_weights"] = PassGradient;
  table.gradients["quantize_bias"] = PassGradient;
}

}  // namespace octavo
