#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "kernels/collective.h"
#include "proto/plan.pb.h"

namespace octavo {

// Sums each bucket over the ranks as soon as this rank's last micro-batch is past it.
class Exchange {
 public:
  Exchange(const pb::Plan& plan, int micro_batches, char* memory, Collective& collective);

  // Each micro-batch calls this wherever a bucket is ready, from any thread, with the number of
  // nodes that it has given to `queue`.
  void Reached(int nodes, Queue& queue);
  // Lets started sums advance. Any thread may call it.
  void Poll();
  // Ends the step. Later work on `queue` sees the sums.
  void Join(Queue& queue);

 private:
  void StartNext();

  std::vector<pb::Plan::Bucket> buckets_;
  int micro_batches_;
  int64_t* memory_;

  std::mutex mutex_;
  Collective& collective_;
  std::vector<int> passed_;  // Per bucket: micro-batches.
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
