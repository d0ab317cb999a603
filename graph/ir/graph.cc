#include "graph/ir/graph.h"

#include <algorithm>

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

ValueId Graph::Named(Role role, const std::string& name, const TensorType& type, Layout layout) {
  const ValueId known = Find(name);
  if (known == kNone) return AddValue({.type = type, .role = role, .name = name, .layout = layout});
  OCTAVO_CHECK(values_[known].role == role && values_[known].type == type);
  return known;
}

ValueId Graph::Constant(Tensor data, Layout layout) {
  TensorType type = data.type();
  return AddValue({.type = std::move(type),
                   .role = Role::kConstant,
                   .data = std::move(data),
                   .layout = layout});
}

ValueId Graph::AddValue(Value value) {
  const auto id = static_cast<ValueId>(values_.size());
  if (value.role == Role::kInput) value.phase = Phase::kMicroBatch;
  if (value.role == Role::kAllreduced) value.phase = Phase::kUpdate;
  if (!value.name.empty()) names_[value.name] = id;
  values_.push_back(std::move(value));
  return id;
}

void Graph::AddNode(const std::string& op, Values inputs, Values outputs, Attributes attributes) {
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
}

}  // namespace octavo
