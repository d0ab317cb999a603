#include "quant/integer_model.h"

#include "graph/lower.h"
#include "graph/model.h"
#include "kernels/cpu/cpu_backend.h"
#include "quant/rewrite.h"

namespace octavo {

Grid IntegerModel::GridOf(ValueId codes) const {
  return constants[graph.value(codes).grid].values<Grid>()[0];
}

absl::StatusOr<IntegerModel> MakeIntegerModel(const Graph& model, const Target& target,
                                              const TensorMap& tensors, int64_t batch) {
  Graph g;
  const ValueId input =
      g.Named(Role::kInput, kModelInput, {DType::kFloat32, Batched(batch, InputShape(model))});
  for (ValueId id : LowerQuantized(model, target, g, input, /*training=*/false)) g.AddOutput(id);

  std::vector<Tensor> constants;
  for (const Value& value : g.values()) {
    if (value.persistent() && !tensors.contains(value.name)) {
      return BadInput("it has no tensor '%s'.", value.name);
    }
    constants.push_back(value.persistent() ? tensors.at(value.name) : value.data);
  }
  const std::unique_ptr<Backend> cpu = NewCpuBackend(nullptr);
  const std::unique_ptr<Queue> queue = cpu->NewQueue(Backend::QueueKind::kMain);
  for (const Node& node : g.nodes()) {
    if (node.phase != Phase::kPrepare) continue;
    if (node.op == kView) {
      constants[node.outputs[0]] =
          Tensor(g.type(node.outputs[0]), constants[node.inputs[0]].data());
      continue;
    }
    std::vector<void*> operands;
    for (ValueId id : node.inputs) operands.push_back(constants[id].data());
    for (ValueId id : node.outputs) operands.push_back((constants[id] = Tensor(g.type(id))).data());
    ASSIGN_OR_RETURN(const std::unique_ptr<Kernel> kernel, cpu->NewKernel(g.SpecOf(node)));
    kernel->Launch(*queue, operands);
  }
  RETURN_IF_ERROR(queue->Finish());
  return IntegerModel{std::move(g), std::move(constants)};
}

}  // namespace octavo
