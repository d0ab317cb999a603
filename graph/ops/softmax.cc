// softmax(x), over the last axis.
#include "kernels/portable/softmax.h"

#include "graph/ops/ops.h"

namespace octavo {
namespace {

absl::StatusOr<Shape> SoftmaxShape(const Graph& g, const Node& node) {
  if (!(node.attrs<SoftmaxAttrs>().gain > 0)) return BadInput("its gain must be above 0.");
  return SameShape(g, node);
}

// Of a function from 0 to 1, for 16-bit inputs that span so much, with that zero point.
template <class Real, class Function>
ValueId SoftmaxTable(StepGraph& g, Real span, int32_t zero, Function function) {
  Tensor table({DType::kInt16, {portable::kInterpolatedEntries}});
  for (int i = 0; int16_t & entry : table.values<int16_t>())
    entry =
        portable::InterpolatedEntry(i++, span / UINT16_MAX, zero, Real{2} / UINT16_MAX, function);
  return g.Constant(std::move(table));
}

// LiteRT fills them in double, and TFLite Micro in float32.
template <class Real>
void AddSoftmaxTables(StepGraph& g, Values& inputs) {
  inputs.push_back(SoftmaxTable(g, Real{10}, INT16_MAX, [](Real at) { return std::exp(at); }));
  inputs.push_back(SoftmaxTable(g, Real{1}, INT16_MIN, [](Real at) { return 1 / (1 + at); }));
}

IntegerResult IntegerSoftmax(Lowering& to, const Node& node, ValueId /*output_qparams*/) {
  StepGraph& g = to.graph;
  const ValueId x = node.inputs[0], qparams = g.value(x).qparams;
  Values inputs = {x};
  if (g.type(x).dtype == DType::kUint8) {
    inputs.push_back(g.Emit("softmax_exponentials", {qparams}, {DType::kInt32, {kQuantMax + 1}},
                            node.attributes));
  } else {
    inputs.push_back(
        g.Emit("int16_softmax_multiplier", {qparams}, {DType::kInt32, {2}}, node.attributes));
    (to.arithmetic == Arithmetic::kMicro ? AddSoftmaxTables<float>
                                         : AddSoftmaxTables<double>)(g, inputs);
  }
  return {g.EmitAll("softmax", inputs, {g.type(x), {DType::kInt32, {g.type(x).rows(), 3}}})[0]};
}

}  // namespace

void AddSoftmaxOps(OpTable& table) {
  table.ops["softmax"] = {.attributes = AttributeNames<SoftmaxAttrs>(),
                          .shape = SoftmaxShape,
                          .lower = LowerRowFunction,
                          .quant = QuantRule::kMapped,
                          .integer = IntegerSoftmax,
                          .fixed_qparams = QuantParams{1.0F / 256, 0},
                          // With more, LiteRT's int32 sum of exponentials can overflow.
                          .most_integer_channels = 511,
                          .most_int16_channels = UINT16_MAX,
                          .gives_probabilities = true};
  table.gradients["softmax"] = RowFunctionGradient;
}

}  // namespace octavo
