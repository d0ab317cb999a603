#include "worker/state.h"

#include <algorithm>

#include "base/hash.h"

namespace octavo {

absl::StatusOr<DeviceMemory> State::Get(const std::string& name, const TensorType& type) {
  if (const auto known = entries_.find(name); known != entries_.end()) {
    if (known->second.type == type) return known->second.memory;
    return BadInput("The tensor '%s' has the shape %s, but the model needs %s.", name,
                    ToString(known->second.type.shape), ToString(type.shape));
  }
  ASSIGN_OR_RETURN(DeviceMemory memory, backend_.Allocate(type.bytes()));
  queue_->Zero(memory.get(), type.bytes());
  RETURN_IF_ERROR(queue_->Finish());
  entries_[name] = {type, memory};
  return memory;
}

absl::Status State::Load(const TensorMap& tensors) {
  for (const auto& [name, tensor] : tensors) {
    ASSIGN_OR_RETURN(const DeviceMemory memory, Get(name, tensor.type()));
    queue_->Upload(memory.get(), tensor.data(), tensor.type().bytes());
  }
  return queue_->Finish();
}

absl::StatusOr<TensorMap> State::Save(const std::function<bool(const std::string&)>& wanted) const {
  TensorMap tensors;
  std::vector<std::pair<Tensor*, const Entry*>> copies;
  for (const auto& [name, entry] : entries_) {
    if (!wanted || wanted(name)) copies.emplace_back(&tensors[name], &entry);
  }
  // Touching new memory takes longer than copying into it.
  pool_.ForEach(std::ssize(copies),
                [&](int64_t i) { *copies[i].first = Tensor(copies[i].second->type); });
  for (const auto& [tensor, entry] : copies)
    queue_->Download(tensor->data(), entry->memory.get(), entry->type.bytes());
  RETURN_IF_ERROR(queue_->Finish());
  return tensors;
}

void State::EraseIf(bool (*unwanted)(const std::string& name)) {
  std::erase_if(entries_, [&](const auto& entry) { return unwanted(entry.first); });
}

absl::StatusOr<uint64_t> State::Digest() const {
  uint64_t digest = 0;
  std::string bytes;
  for (const auto& [name, entry] : entries_) {
    bytes.resize(entry.type.bytes());
    queue_->Download(bytes.data(), entry.memory.get(), entry.type.bytes());
    RETURN_IF_ERROR(queue_->Finish());
    digest = Hash(bytes, Hash(name, digest));
  }
  return digest;
}

}  // namespace octavo
