// matmul(a[N, ..., M, K], b[N, ..., K, P]) multiplies two activations, matrix by matrix. Under the
// attribute `transposes_second`, b is [N, ..., P, K].
#include "graph/ops/ops.h"

namespace octavo {
namespace {

absl::StatusOr<Shape> MatmulShape(const Graph& g, const Node& node) {
  const Shape a = g.shape(node.inputs[0]), given = g.shape(node.inputs[1]);
  if (a.size() < 3 || given.size() < 3)
    return BadInput("it multiplies matrices, but an input is a vector. Reshape that to two axes.");
  Shape b = given;
  if (node.attrs<ProductAttrs>().transposes_second) std::swap(b.back(), b[b.size() - 2]);
  if (a.size() != b.size() || !std::equal(a.begin(), a.end() - 2, b.begin()) ||
      a.back() != b[b.size() - 2]) {
    return BadInput(
        "it cannot multiply %s by %s. The first must be as wide as the second is long, and any "
        "axes "
        "before those must be equal.",
        ToString(SampleShape(a)), ToString(SampleShape(b)));
  }
  Shape y = a;
  y.back() = b.back();
  return y;
}

ValueId LowerMatmul(Lowering& to, const Node& node, const TensorType& output) {
  return to.graph.Emit("batch_matmul", node.inputs, output, node.attributes);
}

Accumulators MatmulAccumulators(Lowering& to, const Node& node, const Shape& output,
                                ValueId output_qparams) {
  StepGraph& g = to.graph;
  const Values& in = node.inputs;
  const ValueId a = g.value(in[0]).qparams, b = g.value(in[1]).qparams;
  const DType sums = g.type(in[0]).dtype == DType::kInt16 ? DType::kInt64 : DType::kInt32;
  return {
      g.Emit("batch_matmul_accumulators", {in[0], in[1], a, b}, {sums, output}, node.attributes),
      g.Emit(to.NameOf("batch_matmul_multipliers"), {a, b, output_qparams}, MultipliersFor(output)),
      to.is_for_xnnpack()};
}

Values MatmulGradient(const Backward& b) {
  const Values& in = b.node.inputs;
  const auto real = [&](int i) {
    return in.size() == 2 ? in[i]
                          : b.graph.Emit("dequantize", {in[i], in[2 + i]}, b.GradientType(i));
  };
  const bool is_transposed = b.node.attrs<ProductAttrs>().transposes_second;
  const ValueId da = b.graph.Emit("batch_matmul", {b.dy[0], real(1)}, b.GradientType(0),
                                  ProductAttrs{!is_transposed});
  const Values factors = is_transposed ? Values{b.dy[0], real(0)} : Values{real(0), b.dy[0]};
  return {da, b.graph.Emit("batch_matmul", factors, b.GradientType(1),
                           ProductAttrs{.transposes_first = true})};
}

}  // namespace

void AddProductOps(OpTable& table) {
  table.ops["matmul"] = {.activations = 2,
                         .attributes = {"transposes_second"},
                         .shape = MatmulShape,
                         .lower = LowerMatmul,
                         .quant = QuantRule::kAccumulated,
                         .accumulators = MatmulAccumulators,
                         .multiplies = true};
  table.gradients["batch_matmul"] = table.gradients["batch_matmul_accumulators"] = MatmulGradient;
}

}  // namespace octavo
