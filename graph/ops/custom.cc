// custom:<name>(inputs..., parameters...), an op of a plug-in. It works in float32.
#include "graph/ops/ops.h"
#include "kernels/plugins.h"

namespace octavo {
namespace {

absl::StatusOr<Shape> CustomShape(const Graph& g, const Node& node) {
  const OctavoOp& op = *FindCustomOp(node.op);
  std::vector<Shape> inputs, parameters, wanted;
  for (const ValueId id : node.inputs)
    (g.value(id).persistent() ? parameters : inputs).push_back(g.shape(id));
  if (std::ssize(inputs) != op.input_count)
    return BadInput("the op %s takes %d inputs, not %d.", op.name, op.input_count, inputs.size());
  ASSIGN_OR_RETURN(const OctavoLayout layout, LayoutOf(op, inputs, node.attributes));
  wanted.reserve(layout.parameter_count);
  for (int i = 0; i < layout.parameter_count; ++i)
    wanted.push_back(ShapeOf(layout.parameters[i].shape));
  if (parameters != wanted) {
    return BadInput(
        "the op %s asks for other parameters than the model has. They must not depend on the "
        "number of samples, and the plug-in must be the one that the model was made with.",
        op.name);
  }
  return ShapeOf(layout.output);
}

ValueId LowerCustom(Lowering& to, const Node& node, const TensorType& output) {
  StepGraph& g = to.graph;
  Values inputs = node.inputs;
  for (ValueId& x : inputs) x = g.Cast(x, DType::kFloat32);
  return g.Cast(g.Emit(node.op, inputs, output.As(DType::kFloat32), node.attributes), output.dtype);
}

Values CustomGradient(const Backward& b) {
  Values inputs = b.node.inputs;
  std::vector<TensorType> gradients(inputs.size());
  for (int i = 0; i < std::ssize(inputs); ++i) gradients[i] = b.GradientType(i);
  inputs.insert(inputs.end(), {b.node.outputs[0], b.dy[0]});
  return b.graph.EmitAll(kCustomGradientPrefix + std::string(FindCustomOp(b.node.op)->name), inputs,
                         gradients, b.node.attributes);
}

}  // namespace

void AddCustomOps(OpTable& table) {
  table.ops["custom"] = {.activations = OpDef::kAnyNumber,
                         .shape = CustomShape,
                         .lower = LowerCustom,
                         .quant = QuantRule::kFloatOnly};
  table.gradients["custom"] = CustomGradient;
}

}  // namespace octavo
