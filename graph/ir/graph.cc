#include "graph/ir/graph.h"

#include <algorithm>

#include "kernels/signatures.h"

namespace octavo {

ValueId Graph::Find(const std::string& name) const {
  const auto entry = names_.find(name);
  return entry == names_.end() ? kNone : entry->second;
}

Values Graph::WithRole(Role role) const {
  Values found;
  for (ValueId id = 0; id < std::ssize(values_); ++id) {
    if (values_[id].role == role) found.push_back(id);
  }
  return found;
}

KernelSpec Graph::SpecOf(const Node& node) const {
  KernelSpec spec = {.name = node.op, .attributes = node.attributes};
  for (ValueId id : node.inputs) spec.inputs.push_back(type(id));
  for (ValueId id : node.outputs) spec.outputs.push_back(type(id));
  return spec;
}

Values Graph::Owners() const {
  Values owners(values_.size());
  std::iota(owners.begin(), owners.end(), 0);
  for (const Node& node : nodes_) {
    if (node.op == kView) owners[node.outputs[0]] = owners[node.inputs[0]];
  }
  return owners;
}

ValueId Graph::Named(Role role, const std::string& name, const TensorType& type) {
  const ValueId known = Find(name);
  if (known == kNone) return AddValue({.type = type, .role = role, .name = name});
  OCTAVO_CHECK(values_[known].role == role && values_[known].type == type);
  return known;
}

ValueId Graph::Constant(Tensor data) {
  TensorType type = data.type();
  return AddValue({.type = std::move(type), .role = Role::kConstant, .data = std::move(data)});
}

ValueId Graph::AddValue(Value value) {
  const auto id = static_cast<ValueId>(values_.size());
  if (value.role == Role::kInput) value.phase = Phase::kMicroBatch;
  if (value.role == Role::kExchanged) value.phase = Phase::kUpdate;
  if (!value.name.empty()) names_[value.name] = id;
  values_.push_back(std::move(value));
  return id;
}

Values Graph::EmitAll(const std::string& op, Values inputs, const std::vector<TensorType>& outputs,
                      Attributes attributes) {
  Values ids;
  for (const TensorType& type : outputs) ids.push_back(AddValue({.type = type}));
  EmitInto(op, std::move(inputs), ids, std::move(attributes));
  return ids;
}

ValueId Graph::Emit(const std::string& op, Values inputs, const TensorType& output,
                    Attributes attributes) {
  return EmitAll(op, std::move(inputs), {output}, std::move(attributes))[0];
}

void Graph::EmitInto(const std::string& op, Values inputs, Values outputs, Attributes attributes) {
  Phase phase = Phase::kPrepare;
  for (ValueId id : inputs) phase = std::max(phase, values_[id].phase);
  for (ValueId id : outputs) {
    if (values_[id].persistent()) phase = Phase::kUpdate;
  }
  for (ValueId id : outputs) {
    if (values_[id].role != Role::kComputed) continue;
    values_[id].phase = phase;
    values_[id].producer = static_cast<int>(nodes_.size());
  }
  nodes_.push_back(
      {op, layer_, std::move(inputs), std::move(outputs), std::move(attributes), phase});
  if (is_step_) OCTAVO_CHECK_OK(CheckSignature(SpecOf(nodes_.back())));
}

ValueId Graph::View(ValueId x, Shape shape) {
  OCTAVO_CHECK(Elements(shape) == type(x).elements());
  return Emit(kView, {x}, {type(x).dtype, std::move(shape)});
}

ValueId Graph::Cast(ValueId x, DType dtype) {
  return type(x).dtype == dtype ? x : Emit("cast", {x}, type(x).As(dtype));
}

ValueId Graph::Context() { return Named(Role::kInput, kContext, {DType::kInt64, {kContextSize}}); }

ValueId Graph::Gather(ValueId x, const std::string& name) {
  const ValueId slots = AddValue({.type = {DType::kFloat32, Batched(micro_batches_, shape(x))},
                                  .role = Role::kExchanged,
                                  .name = name});
  EmitInto("stash", {x, Context()}, {slots});
  return slots;
}

ValueId Graph::SumOverBatch(ValueId x) {
  if (Find(kFaults) == kNone) AddOutput(Named(Role::kExchanged, kFaults, {DType::kInt64, {0}}));
  const ValueId faults = Find(kFaults);
  const auto index = static_cast<double>(values_[faults].type.shape[0]++);
  const ValueId sums = AddValue({.type = type(x).As(DType::kInt64), .role = Role::kExchanged});
  EmitInto("accumulate", {x}, {sums, faults},
           {{"index", {index}}, {"micro_batches", {static_cast<double>(micro_batches_)}}});
  return Emit("collect", {sums}, type(x));
}

void Graph::AllowFastSums() {
  for (Node& node : nodes_) {
    if (node.op == "accumulate") node.attributes.Set(kFast, {1});
  }
}

void Graph::Prune() {
  std::vector<bool> needed(values_.size());
  for (ValueId id : outputs_) needed[id] = true;
  std::vector<Node> kept;
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
    const auto matters = [&](ValueId id) { return needed[id] || values_[id].persistent(); };
    if (std::none_of(node->outputs.begin(), node->outputs.end(), matters)) continue;
    for (ValueId id : node->inputs) needed[id] = true;
    kept.push_back(std::move(*node));
  }
  nodes_.assign(std::move_iterator(kept.rbegin()), std::move_iterator(kept.rend()));
  for (Value& value : values_) value.producer = -1;
  for (int index = 0; index < std::ssize(nodes_); ++index) {
    for (ValueId id : nodes_[index].outputs) {
      if (values_[id].role == Role::kComputed) values_[id].producer = index;
    }
  }
}

}  // namespace octavo
