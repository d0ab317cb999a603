#include "graph/ops/op.h"

namespace octavo {

TensorType Backward::GradientType(int input) const {
  const Value& value = graph.value(node.inputs[input]);
  if (value.type.dtype == DType::kFloat32 || value.type.dtype == DType::kBFloat16)
    return value.type;
  return value.type.As(value.phase == Phase::kMicroBatch ? integer_gradients : DType::kFloat32);
}

absl::StatusOr<ValueId> Apply(Graph& model, const std::string& op, Values inputs,
                              Attributes attributes) {
  constexpr int64_t kMostValues = int64_t{1} << 30;
  Node node = {.op = op, .inputs = std::move(inputs), .attributes = std::move(attributes)};
  ASSIGN_OR_RETURN(const Shape shape, DefOf(node).shape(model, node));
  if (!IsSane(shape) || Elements(shape) > kMostValues) {
    return BadInput("its output of %s values is past the limit of 2^30. Make it smaller.",
                    ToString(SampleShape(shape)));
  }
  return model.Emit(op, std::move(node.inputs), {DType::kFloat32, shape},
                    std::move(node.attributes));
}

Shape OutputShape(const Graph& graph, const Node& node) {
  absl::StatusOr<Shape> shape = DefOf(node).shape(graph, node);
  OCTAVO_CHECK(shape.ok());
  return *std::move(shape);
}

ValueId Lower(Lowering& to, const Node& node) {
  const OpDef& op = DefOf(node);
  const TensorType output = {to.graph.type(node.inputs[0]).dtype, OutputShape(to.graph, node)};
  if (op.lower != nullptr) return op.lower(to, node, output);
  return to.graph.Emit(node.op, node.inputs, output, node.attributes);
}

TensorType MultipliersFor(const Shape& output) {
  return {DType::kInt32, {MultiplierTable::kRows, output.back()}};
}

Values PassGradient(const Backward& b) { return {b.dy[0]}; }

}  // namespace octavo
