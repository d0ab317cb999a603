#include "graph/ir/step_graph.h"

#include <algorithm>

#include "kernels/signatures.h"

namespace octavo {

KernelSpec StepGraph::SpecOf(const Node& node) const {
  KernelSpec spec = {.name = node.op, .attributes = node.attributes};
  for (ValueId id : node.inputs) spec.inputs.push_back(type(id));
  for (ValueId id : node.outputs) spec.outputs.push_back(type(id));
  return spec;
}

Values StepGraph::Owners() const {
  Values owners(values().size());
  std::iota(owners.begin(), owners.end(), 0);
  for (const Node& node : nodes()) {
    if (node.op == kView) owners[node.outputs[0]] = owners[node.inputs[0]];
  }
  return owners;
}

Values StepGraph::EmitAll(const std::string& kernel, Values inputs,
                          const std::vector<TensorType>& outputs, Attributes attributes) {
  Values ids;
  for (const TensorType& type : outputs) ids.push_back(AddValue({.type = type}));
  EmitInto(kernel, std::move(inputs), ids, std::move(attributes));
  return ids;
}

ValueId StepGraph::Emit(const std::string& kernel, Values inputs, const TensorType& output,
                        Attributes attributes) {
  return EmitAll(kernel, std::move(inputs), {output}, std::move(attributes))[0];
}

void StepGraph::EmitInto(const std::string& kernel, Values inputs, Values outputs,
                         Attributes attributes) {
  AddNode(kernel, std::move(inputs), std::move(outputs), std::move(attributes));
  OCTAVO_CHECK_OK(CheckSignature(SpecOf(nodes().back())));
}

ValueId StepGraph::EmitMove(const std::string& kernel, Values inputs, Shape shape,
                            Attributes attributes) {
  const ValueId x = inputs[0], y = Emit(kernel, std::move(inputs),
                                        {type(x).dtype, std::move(shape)}, std::move(attributes));
  SetQParams(y, value(x).qparams);
  return y;
}

ValueId StepGraph::View(ValueId x, Shape shape) {
  return shape == value(x).type.shape ? x : EmitMove(kView, {x}, std::move(shape));
}

ValueId StepGraph::Cast(ValueId x, DType dtype) {
  return type(x).dtype == dtype ? x : Emit("cast", {x}, type(x).As(dtype));
}

ValueId StepGraph::Context() {
  return Named(Role::kInput, kContext, {DType::kInt64, {kContextSize}});
}

ValueId StepGraph::Gather(ValueId x, const std::string& name) {
  const ValueId slots = AddValue({.type = {DType::kFloat32, Batched(micro_batches_, shape(x))},
                                  .role = Role::kAllreduced,
                                  .name = name});
  EmitInto("stash", {x, Context()}, {slots});
  return slots;
}

ValueId StepGraph::SumOverBatch(ValueId x) {
  if (Find(kFaults) == kNone) AddOutput(Named(Role::kAllreduced, kFaults, {DType::kInt64, {0}}));
  const ValueId faults = Find(kFaults);
  const auto index = static_cast<int>(mutable_value(faults).type.shape[0]++);
  const ValueId total = AddValue({.type = type(x).As(DType::kInt64), .role = Role::kAllreduced});
  EmitInto("accumulate", {x}, {total, faults}, AccumulateAttrs{index, micro_batches_});
  return Emit("collect", {total}, type(x));
}

void StepGraph::AllowFastAllreduce() {
  for (Node& node : mutable_nodes()) {
    if (node.op == "accumulate")
      node.attributes =
          AccumulateAttrs{node.attrs<AccumulateAttrs>().index, micro_batches_, /*fast=*/true};
  }
}

void StepGraph::EliminateDeadCode() {
  std::vector<bool> needed(values().size());
  for (ValueId id : outputs()) needed[id] = true;
  std::vector<Node> kept;
  for (auto node = mutable_nodes().rbegin(); node != mutable_nodes().rend(); ++node) {
    const auto matters = [&](ValueId id) { return needed[id] || value(id).persistent(); };
    if (std::none_of(node->outputs.begin(), node->outputs.end(), matters)) continue;
    for (ValueId id : node->inputs) needed[id] = true;
    kept.push_back(std::move(*node));
  }
  mutable_nodes().assign(std::move_iterator(kept.rbegin()), std::move_iterator(kept.rend()));
  for (ValueId id = 0; id < std::ssize(values()); ++id) mutable_value(id).producer = -1;
  for (int index = 0; index < std::ssize(nodes()); ++index) {
    for (ValueId id : nodes()[index].outputs) {
      if (value(id).role == Role::kComputed) mutable_value(id).producer = index;
    }
  }
}

}  // namespace octavo
