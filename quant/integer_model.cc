#include "quant/integer_model.h"

#include "graph/passes/lower.h"
#include "models/model.h"
#include "kernels/cpu/cpu_backend.h"
#include "quant/rewrite.h"
#include "quant/units.h"

namespace octavo {

Grid IntegerModel::GridOf(ValueId codes) const {
  return constants[graph.value(codes).grid].values<Grid>()[0];
}

absl::StatusOr<IntegerModel> MakeIntegerModel(const Graph& model, const Scheme& scheme,
                                              const TensorMap& tensors, int64_t batch) {
  Graph g;
  const ValueId input =
      g.Named(Role::kInput, kModelInput, {DType::kFloat32, Batched(batch, InputShape(model))});
  IntegerForm form = LowerQuantized(model, scheme, g, input, /*training=*/false);
  for (ValueId id : form.outputs) g.AddOutput(id);
  g.Prune();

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
  return IntegerModel{std::move(g), std::move(form), std::move(constants), ReadsRealInput(model)};
}

}  // namespace octavo
