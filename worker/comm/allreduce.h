#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "kernels/collective.h"
#include "proto/plan.pb.h"

namespace octavo {

// Sums each bucket over the ranks as soon as this rank's last micro-batch is past it. A narrow one
// travels as int32. If some rank's values are too large for that, it is summed again as int64, so
// its sums are exact either way.
class Allreduce {
 public:
  static absl::StatusOr<std::unique_ptr<Allreduce>> Create(const pb::Plan& plan, int micro_batches,
                                                           char* memory, Backend& device,
                                                           Collective& collective);

  // Each micro-batch calls this wherever a bucket is ready, from any thread, with the number of
  // nodes that it has given to `queue`.
  void Reached(int nodes, Queue& queue);
  // Lets started sums advance. Any thread may call it.
  void Poll();
  // Ends the step. Later work on `queue` sees the sums.
  absl::Status Join(Queue& queue);

 private:
  struct Bucket {
    bool is_narrow() const { return to_narrow != nullptr; }

    char* sums;
    int64_t count;
    int ready;
    int passed = 0;  // Micro-batches.
    DeviceMemory narrow;
    std::unique_ptr<Kernel> to_narrow, to_wide;
    int64_t first_overflow = 0;
  };

  Allreduce(int micro_batches, Collective& collective)
      : micro_batches_(micro_batches), collective_(collective) {}

  void Narrow(const Bucket& bucket);
  void StartNext();
  absl::Status Widen(Queue& queue);
  int64_t OverflowBytes() const { return std::ssize(overflows_) * SizeOf(DType::kInt32); }

  std::vector<Bucket> buckets_;
  int micro_batches_;
  // For each part of each narrow bucket: on how many ranks it does not fit.
  std::vector<int32_t> overflows_;
  DeviceMemory overflows_on_device_;

  std::mutex mutex_;
  std::unique_ptr<Queue> queue_;
  Collective& collective_;
  std::atomic<size_t> started_ = 0;
};

// Sums the plan's fast part over the ranks as bf16, once the buckets are through.
class FastAllreduce {
 public:
  static absl::StatusOr<FastAllreduce> Create(const pb::Plan& plan, char* memory, Backend& device);

  // Later work on `queue` sees the sums. With `waits`, no launch comes while a sum is under way.
  absl::Status Run(Queue& queue, Collective& collective, bool waits) const;

 private:
  char* sums_ = nullptr;
  int64_t count_ = 0;
  DeviceMemory packed_;
  std::unique_ptr<Kernel> pack_, unpack_;
};

}  // namespace octavo
