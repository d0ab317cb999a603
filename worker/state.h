#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "base/tensor.h"
#include "base/thread_pool.h"
#include "kernels/backend.h"

namespace octavo {

// The named tensors that last from step to step, on the device. Every rank holds the same bytes.
class State {
 public:
  State(Backend& backend, ThreadPool& pool)
      : backend_(backend), pool_(pool), queue_(backend.NewQueue(Backend::QueueKind::kMain)) {}

  // The tensor of that name, which starts as zeros if it is new.
  absl::StatusOr<DeviceMemory> Get(const std::string& name, const TensorType& type);
  // Sets these tensors, in the memory that they have, and leaves the others.
  absl::Status Load(const TensorMap& tensors);
  // All of them, or those with a `wanted` name.
  absl::StatusOr<TensorMap> Save(
      const std::function<bool(const std::string&)>& wanted = nullptr) const;
  // Of all names and bytes.
  absl::StatusOr<uint64_t> Digest() const;
  void EraseIf(bool (*unwanted)(const std::string& name));

 private:
  struct Entry {
    TensorType type;
    DeviceMemory memory;
  };

  Backend& backend_;
  ThreadPool& pool_;
  std::unique_ptr<Queue> queue_;
  std::map<std::string, Entry> entries_;
};

}  // namespace octavo
