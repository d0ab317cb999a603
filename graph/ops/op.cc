#include "graph/ops/op.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "kernels/plugins.h"
#include "kernels/signatures.h"

namespace octavo {
namespace {

absl::Status CheckOpAttributes(const Node& node) {
  for (const auto& [name, numbers] : node.attributes.entries()) {
    if (!node.op.starts_with(kCustomPrefix) &&
        std::ranges::count(DefOf(node).attributes, name) == 0)
      return BadInput("the op %s has no attribute '%s'.", node.op, Shown(name));
    if (!std::ranges::all_of(numbers, [](double number) { return std::isfinite(number); }))
      return BadInput("its attribute '%s' is not finite.", Shown(name));
  }
  return absl::OkStatus();
}

absl::Status CheckFixedInput(const FixedInput& wanted, const Value& given, int64_t channels) {
  const bool is_counter = wanted.kind == FixedInput::kCounter;
  const bool is_state = is_counter || wanted.kind == FixedInput::kStatistic;
  if (!given.fixed() || (given.role == Role::kState) != is_state ||
      given.type.dtype != (is_counter ? DType::kInt64 : DType::kFloat32) ||
      (wanted.kind != FixedInput::kWeights && given.type.shape.size() != (is_counter ? 0 : 1)))
    return BadInput("its %s is the wrong kind of tensor.", wanted.name);
  if (is_counter || wanted.kind == FixedInput::kWeights || given.type.elements() == channels)
    return absl::OkStatus();
  return BadInput("it has values for %d channels, but its input has %d.", given.type.elements(),
                  channels);
}

// A plug-in's shape rule checks the parameters of its op.
absl::Status CheckOpInputs(const ModelGraph& model, const Node& node) {
  const OpDef& op = DefOf(node);
  const int64_t count = std::ssize(node.inputs), activations = op.activations == OpDef::kAnyNumber
                                                                   ? std::max<int64_t>(count, 1)
                                                                   : op.activations;
  if (count != activations + std::ssize(op.fixed)) {
    return BadInput("the op %s takes %s, and has %d.", node.op,
                    Counted(activations + std::ssize(op.fixed), "input"), count);
  }
  for (int64_t i = 0; i < count; ++i) {
    const Value& input = model.value(node.inputs[i]);
    if (i >= activations) {
      RETURN_IF_ERROR(
          CheckFixedInput(op.fixed[i - activations], input, model.type(node.inputs[0]).columns()));
    } else if (op.takes_indices && (input.fixed() || input.type.dtype != DType::kInt32)) {
      return BadInput(
          "it must read the model's input, as must only other embeddings. Move it first.");
    } else if (!op.takes_indices && input.type.dtype == DType::kInt32) {
      return BadInput(
          "its input holds indices, which only an embedding can read. Read that embedding.");
    } else if (input.fixed() && (i == 0 || !node.op.starts_with(kCustomPrefix))) {
      return BadInput("its input %d is a parameter or a constant, and must be an activation.",
                      i + 1);
    }
  }
  return absl::OkStatus();
}

}  // namespace

TensorType Backward::GradientType(int input) const {
  const Value& value = graph.value(node.inputs[input]);
  if (value.type.dtype == DType::kFloat32 || value.type.dtype == DType::kBFloat16)
    return value.type;
  return value.type.As(value.phase == Phase::kMicroBatch ? integer_gradients : DType::kFloat32);
}

absl::StatusOr<Shape> InferShape(const ModelGraph& model, const Node& node) {
  constexpr int64_t kMostValues = int64_t{1} << 30;
  RETURN_IF_ERROR(CheckOpAttributes(node));
  RETURN_IF_ERROR(CheckOpInputs(model, node));
  ASSIGN_OR_RETURN(Shape shape, DefOf(node).shape(model, node));
  if (!IsSane(shape) || Elements(shape) > kMostValues) {
    return BadInput("its output of %s values is past the limit of 2^30. Make it smaller.",
                    ToString(SampleShape(shape)));
  }
  return shape;
}

// An op keeps the layout of an input with as many axes. Otherwise its output is like a new sample.
Layout InferLayout(const ModelGraph& model, const Node& node, const Shape& output) {
  for (const ValueId id : node.inputs) {
    if (!model.value(id).fixed() && model.shape(id).size() == output.size())
      return model.layout(id);
  }
  return ModelGraph::LayoutOfSample(SampleShape(output));
}

absl::StatusOr<ValueId> Apply(ModelGraph& model, const std::string& op, Values inputs,
                              Attributes attributes) {
  Node node = {op, model.layer(), std::move(inputs), {}, std::move(attributes)};
  ASSIGN_OR_RETURN(const Shape shape, InferShape(model, node));
  const ValueId output =
      model.AddValue({.type = {DType::kFloat32, shape}, .layout = InferLayout(model, node, shape)});
  node.outputs = {output};
  model.AddCopy(std::move(node));
  return output;
}

ValueId MustApply(ModelGraph& model, const std::string& op, Values inputs, Attributes attributes) {
  const absl::StatusOr<ValueId> output = Apply(model, op, std::move(inputs), std::move(attributes));
  OCTAVO_CHECK_OK(At(op, output.status()));
  return *output;
}

Shape OutputShape(const Graph& graph, const Node& node) {
  absl::StatusOr<Shape> shape = DefOf(node).shape(graph, node);
  OCTAVO_CHECK(shape.ok());
  return *std::move(shape);
}

std::string Lowering::NameOf(const std::string& kernel) const {
  const std::string own = kernel + (is_for_xnnpack()                   ? ":xnnpack"
                                    : arithmetic == Arithmetic::kMicro ? ":micro"
                                                                       : "");
  return HasSignature(own) ? own : kernel;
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

int64_t MultiplyAddsOf(const ModelGraph& model, const Node& node) {
  const TensorType x = model.type(node.inputs[0]), y = model.type(node.outputs[0]);
  if (node.op == "matmul") return y.elements() * x.columns();
  if (DefOf(node).quant != QuantRule::kWeighted) return 0;
  return std::min(y.rows(), x.rows()) * model.type(node.inputs[1]).elements();
}

Values PassGradient(const Backward& b) { return {b.dy[0]}; }

}  // namespace octavo
