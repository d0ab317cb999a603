#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "kernels/collective.h"
#include "proto/plan.pb.h"

namespace octavo {

// Sums each bucket over the ranks as soon as this rank's last micro-batch is past it.
class Exchange {
 public:
  Exchange(const pb::Plan& plan, int micro_batches, char* memory,
           std::unique_ptr<Collective> collective);

  // Each micro-batch calls this before each of its nodes and after the last, from any thread, with
  // the number of nodes that it has given to `queue`.
  void Reached(int nodes, Queue& queue);
  // Ends the step. Later work on `queue` sees the sums.
  absl::Status Finish(Queue& queue);

 private:
  void StartNext();

  std::vector<pb::Plan::Bucket> buckets_;
  int micro_batches_;
  int64_t* memory_;

  std::mutex mutex_;
  std::unique_ptr<Collective> collective_;
  std::vector<int> passed_;  // Per bucket: micro-batches.
  std::atomic<size_t> started_ = 0;
};

}  // namespace octavo
