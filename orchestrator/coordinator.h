#pragma once

#include <functional>
#include <memory>

#include "orchestrator/workload.h"
#include "training/evaluation/evaluator.h"
#include "worker/session.h"

namespace octavo {

// Starts a command's session: it gives every rank the leader's job, a device and the workload.
class Coordinator : public Session {
 public:
  using Session::Session;

  // Calls `read_job` on the leader. `threads` is 0 unless the user has chosen.
  static absl::StatusOr<std::unique_ptr<Coordinator>> Create(
      Communicator& communicator, int threads,
      const std::function<absl::StatusOr<pb::JobSpec>()>& read_job);

  // Calls `make` on the leader, and gives every rank that workload, with the indexes of its data.
  absl::StatusOr<Workload> ShareWorkload(const std::function<absl::StatusOr<Workload>()>& make);
};

// "2 ranks with 8 threads in all, on CPU (AVX2)", or "2 ranks on NVIDIA H100".
std::string Describe(const pb::Cluster& cluster);

}  // namespace octavo
