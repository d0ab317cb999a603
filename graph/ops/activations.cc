// sigmoid(x), tanh(x), hard_swish(x), leaky_relu(x) with the attribute `slope`, prelu(x, slopes),
// and over the last axis l2_normalize(x).
#include "graph/ops/ops.h"

namespace octavo {
namespace {

ValueId LowerInFloat32(Lowering& to, const Node& node, const TensorType& output) {
  StepGraph& g = to.graph;
  return g.Cast(
      g.Emit(node.op, {g.Cast(node.inputs[0], DType::kFloat32)}, output.As(DType::kFloat32)),
      output.dtype);
}

Values ActivationGradient(const Backward& b) {
  return {b.graph.Emit(b.node.op + "_gradient", {b.dy[0], b.node.inputs[0]}, b.GradientType(0))};
}

// LiteRT's table of 2^16 * sigmoid(i / 24). Each entry is raised by half of what interpolation
// loses beside it, and the last is the greatest value.
Tensor SigmoidTable() {
  const auto at = [](int i) { return 65536 / (1 + std::exp(-i / 24.0)); };
  Tensor table({DType::kInt32, {256}});
  for (int i = 0; int32_t & entry : table.values<int32_t>()) {
    entry = static_cast<int32_t>(std::lround(at(i) + (2 * at(i) - at(i - 1) - at(i + 1)) / 16));
    ++i;
  }
  table.values<int32_t>().back() = UINT16_MAX;
  return table;
}

IntegerResult ByInt16Table(StepGraph& g, const Node& node) {
  const ValueId x = node.inputs[0];
  const ValueId multiplier =
      g.Emit(node.op == "tanh" ? "int16_tanh_multiplier" : "int16_sigmoid_multiplier",
             {g.value(x).qparams}, {DType::kInt32, {2}});
  return {g.Emit(node.op, {x, multiplier, g.Constant(SigmoidTable())}, g.type(x))};
}

IntegerResult ByTable(Lowering& to, const Node& node, ValueId output_qparams) {
  StepGraph& g = to.graph;
  const ValueId x = node.inputs[0];
  if (g.type(x).dtype == DType::kInt16) return ByInt16Table(g, node);
  const ValueId table = g.Emit(to.NameOf(node.op + "_table"), {g.value(x).qparams, output_qparams},
                               {DType::kUint8, {kQuantMax + 1}});
  return {g.Emit("look_up", {x, table}, g.type(x))};
}

ValueId LowerLeakyRelu(Lowering& to, const Node& node, const TensorType& output) {
  const ValueId slopes = to.graph.Constant(
      FloatVector(std::vector(output.columns(), Widen(node.attrs<LeakyReluAttrs>().slope))));
  return to.graph.Emit("prelu", {node.inputs[0], slopes}, output);
}

Values PreluGradient(const Backward& b) {
  return b.graph.EmitAll("prelu_gradient", {b.dy[0], b.node.inputs[0], b.node.inputs[1]},
                         {b.GradientType(0), b.GradientType(1)});
}

IntegerResult BySlopes(Lowering& to, const Node& node, ValueId output_qparams, ValueId quantized,
                       ValueId scale) {
  StepGraph& g = to.graph;
  const ValueId x = node.inputs[0], qparams = g.value(x).qparams;
  const bool in_float = node.op == "prelu" && to.arithmetic == Arithmetic::kLiteRt;
  const ValueId sides =
      g.Emit(in_float ? "slope_multipliers:float" : to.NameOf("slope_multipliers"),
             {qparams, output_qparams, scale}, {DType::kInt32, {2, 2}});
  return {g.Emit("prelu", {x, qparams, output_qparams, quantized, sides}, g.type(x)), quantized,
          scale};
}

IntegerResult IntegerLeakyRelu(Lowering& to, const Node& node, ValueId output_qparams) {
  StepGraph& g = to.graph;
  Tensor ones({DType::kInt8, {g.type(node.inputs[0]).columns()}});
  std::ranges::fill(ones.values<int8_t>(), 1);
  return BySlopes(to, node, output_qparams, g.Constant(std::move(ones)),
                  g.Constant(FloatVector({Widen(node.attrs<LeakyReluAttrs>().slope)})));
}

IntegerResult PreluByTaps(StepGraph& g, const Node& node, ValueId output_qparams) {
  const ValueId x = node.inputs[0], qparams = g.value(x).qparams;
  const int64_t channels = g.type(x).columns();
  const Values taps = g.EmitAll("slopes_as_taps", {node.inputs[1]},
                                {{DType::kInt8, {1, 2, 1, channels}}, Floats(channels)});
  const ValueId multipliers =
      g.Emit("float_multipliers", {qparams, taps[1], output_qparams}, MultipliersFor(g.shape(x)));
  return {g.Emit("prelu_by_taps", {x, qparams, output_qparams, taps[0], multipliers}, g.type(x)),
          taps[0], taps[1]};
}

// The slopes are quantized as one filter without a bias.
IntegerResult IntegerPrelu(Lowering& to, const Node& node, ValueId output_qparams) {
  StepGraph& g = to.graph;
  if (to.is_for_xnnpack()) return PreluByTaps(g, node, output_qparams);
  const ValueId filter = g.View(node.inputs[1], Batched(1, g.shape(node.inputs[1])));
  const Values slopes =
      g.EmitAll("quantize_weights", {filter, g.Constant(FloatVector({0})), output_qparams},
                {g.type(filter).As(DType::kInt8), Floats(1)});
  return BySlopes(to, node, output_qparams, slopes[0], slopes[1]);
}

ValueId DecomposeHardSwish(ModelGraph& model, const Node& node) {
  const ValueId x = node.inputs[0];
  const ValueId gate =
      MustApply(model, "clamp", {ScaledAlike(model, x, 1.0F / 6, 0.5F)}, ClampAttrs{0, 1});
  return MustApply(model, "mul", {x, gate});
}

ValueId DecomposeLeakyRelu(ModelGraph& model, const Node& node) {
  const ValueId x = node.inputs[0];
  const std::vector slopes(model.type(x).columns(), Widen(node.attrs<LeakyReluAttrs>().slope));
  return MustApply(model, "prelu", {x, model.Constant(FloatVector(slopes))});
}

IntegerResult IntegerRowFunction(Lowering& to, const Node& node, ValueId /*output_qparams*/) {
  StepGraph& g = to.graph;
  return {
      g.Emit(node.op, {node.inputs[0], g.value(node.inputs[0]).qparams}, g.type(node.inputs[0]))};
}

}  // namespace

ValueId OverRows(StepGraph& graph, const std::string& kernel, ValueId x, Attributes attributes) {
  return graph.EmitAll(kernel, {x}, {graph.type(x), Floats(graph.type(x).rows())},
                       std::move(attributes))[0];
}

ValueId LowerRowFunction(Lowering& to, const Node& node, const TensorType& output) {
  const ValueId x = to.graph.Cast(node.inputs[0], DType::kFloat32);
  return to.graph.Cast(OverRows(to.graph, node.op, x, node.attributes), output.dtype);
}

Values RowFunctionGradient(const Backward& b) {
  const Values& out = b.node.outputs;
  return {b.graph.EmitAll(b.node.op + "_gradient", {b.dy[0], out[0], out[1]},
                          {b.GradientType(0), b.graph.type(out[1])}, b.node.attributes)[0]};
}

void AddActivationOps(OpTable& table) {
  constexpr QuantParams kUnit = {1.0F / 256, 0}, kSignedUnit = {1.0F / 128, kUnsignedOffset};
  constexpr QuantRule kMapped = QuantRule::kMapped;
  for (const auto& [name, qparams] : {std::pair("sigmoid", std::optional(kUnit)),
                                      {"tanh", kSignedUnit},
                                      {"hard_swish", std::nullopt}}) {
    table.ops[name] = {.shape = SameShape,
                       .lower = LowerInFloat32,
                       .quant = kMapped,
                       .integer = ByTable,
                       .fixed_qparams = qparams};
    table.gradients[name] = ActivationGradient;
  }
  table.ops["leaky_relu"] = {.attributes = AttributeNames<LeakyReluAttrs>(),
                             .shape = SameShape,
                             .lower = LowerLeakyRelu,
                             .quant = kMapped,
                             .integer = IntegerLeakyRelu,
                             .decompose = DecomposeLeakyRelu,
                             .passes_factors = true};
  table.ops["prelu"] = {.fixed = {{.name = "weight", .initial = 0.25F}},
                        .shape = SameShape,
                        .quant = kMapped,
                        .integer = IntegerPrelu,
                        .passes_factors = true};
  table.gradients["prelu"] = PreluGradient;
  table.ops["l2_normalize"] = {.shape = SameShape,
                               .lower = LowerRowFunction,
                               .quant = kMapped,
                               .integer = IntegerRowFunction,
                               .fixed_qparams = kSignedUnit,
                               // With more, LiteRT's int32 sum of squares can overflow.
                               .most_integer_channels = 32768};
  table.gradients["l2_normalize"] = RowFunctionGradient;
  table.ops["sigmoid"].gives_probabilities = true;
  // LiteRT has no hard swish of 16 bits.
  table.ops["hard_swish"].decompose = table.ops["hard_swish"].decompose_in_int16 =
      DecomposeHardSwish;
}

}  // namespace octavo
