// gelu(x), pow(x) and the other functions of one value whose integer form is a table.
#include "graph/ops/ops.h"
#include "kernels/portable/interpolation.h"

namespace octavo {
namespace {

const std::map<std::string, MathFunction>& FunctionsByOp() {
  using enum MathFunction;
  static const std::map<std::string, MathFunction> kFunctions = {{"abs", kAbs},
                                                                 {"cos", kCos},
                                                                 {"elu", kElu},
                                                                 {"erf", kErf},
                                                                 {"exp", kExp},
                                                                 {"gelu", kGelu},
                                                                 {"gelu_tanh", kGeluTanh},
                                                                 {"log", kLog},
                                                                 {"mish", kMish},
                                                                 {"nonzero", kNonzero},
                                                                 {"pow", kPow},
                                                                 {"sin", kSin},
                                                                 {"softplus", kSoftplus}};
  return kFunctions;
}

FunctionAttrs FunctionOf(const Node& node) {
  auto attrs = node.attrs<FunctionAttrs>();
  attrs.function = FunctionsByOp().at(node.op);
  return attrs;
}

ValueId LowerFunction(Lowering& to, const Node& node, const TensorType& output) {
  StepGraph& g = to.graph;
  const ValueId x = g.Cast(node.inputs[0], DType::kFloat32);
  return g.Cast(g.Emit("function", {x}, g.type(x), FunctionOf(node)), output.dtype);
}

Values FunctionGradientRule(const Backward& b) {
  return {b.graph.Emit("function_gradient", {b.dy[0], b.node.inputs[0]}, b.GradientType(0),
                       b.node.attributes)};
}

// The table has an entry for each quantized input, and goes into the export.
IntegerResult ByWholeTable(Lowering& to, const Node& node, ValueId output_qparams) {
  StepGraph& g = to.graph;
  const ValueId x = node.inputs[0];
  const DType storage = g.type(x).dtype;
  const ValueId table =
      g.Emit("function_table", {g.value(x).qparams, output_qparams},
             {storage, {1 << WidthOf(storage).activation_bits}}, FunctionOf(node));
  return {g.Emit("look_up", {x, table}, g.type(x)), table, output_qparams};
}

// LiteRT has an operator for GELU, which makes its own table.
IntegerResult IntegerGelu(Lowering& to, const Node& node, ValueId output_qparams) {
  StepGraph& g = to.graph;
  const ValueId x = node.inputs[0];
  if (g.type(x).dtype == DType::kUint8) return {ByWholeTable(to, node, output_qparams).output};
  const ValueId table = g.Emit("interpolated_table", {g.value(x).qparams, output_qparams},
                               {DType::kInt16, {portable::kInterpolatedEntries}}, FunctionOf(node));
  return {g.Emit("interpolate", {x, table}, g.type(x))};
}

// x * sigmoid(1.702 x) is within 0.021 of GELU.
ValueId ApproximateGelu(ModelGraph& model, const Node& node) {
  const ValueId x = node.inputs[0];
  return MustApply(model, "mul",
                   {x, MustApply(model, "sigmoid", {ScaledAlike(model, x, 1.702, 0)})});
}

}  // namespace

bool HasPole(const Node& node) {
  return node.op == "log" || (node.op == "pow" && node.attrs<FunctionAttrs>().exponent < 0);
}

void AddFunctionOps(OpTable& table) {
  for (const auto& [name, function] : FunctionsByOp()) {
    table.ops[name] = {.shape = SameShape,
                       .lower = LowerFunction,
                       .quant = QuantRule::kMapped,
                       .integer = name.starts_with("gelu") ? IntegerGelu : ByWholeTable,
                       .takes_any_scales = true,
                       .exports_table = !name.starts_with("gelu")};
  }
  table.ops["gelu"].decompose = table.ops["gelu_tanh"].decompose = ApproximateGelu;
  table.ops["elu"].attributes = {"alpha"};
  table.ops["pow"].attributes = {"exponent"};
  table.gradients["function"] = FunctionGradientRule;
}

}  // namespace octavo
