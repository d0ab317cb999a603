#pragma once

#include <functional>
#include <memory>

#include "worker/assemble.h"
#include "worker/executor.h"

namespace octavo {

// A rank's part in running steps together with the others. All ranks make the same calls, and the
// leader's arguments count. Errors are agreed on by all ranks.
class Session {
 public:
  explicit Session(Assembly assembly) : assembly_(std::move(assembly)) {}

  Communicator& communicator() { return worker().communicator; }
  Worker& worker() { return *assembly_.worker; }
  State& state() { return worker().state; }
  const pb::Cluster& cluster() const { return assembly_.cluster; }
  const PlacementRules& rules() const { return assembly_.rules; }

  // Gives every rank the leader's tensors.
  absl::Status Share(TensorMap& tensors);

  // Whether a tuned kernel has failed its check on some rank, now or before a resume.
  bool tuned_kernels_failed() const { return tuned_kernels_failed_; }
  void AvoidTunedKernels();

  // Calls `build` on the leader, and gives every rank its part of that step. If a tuned kernel
  // fails its check on any rank, all do without tuned kernels from then on.
  absl::StatusOr<std::unique_ptr<Executor>> Launch(int micro_batches,
                                                   const std::function<StepGraph()>& build);

 private:
  // Gives every rank the first failed check of a tuned kernel among them all, or nothing.
  absl::StatusOr<std::string> AgreeOnFailedCheck(const absl::Status& own);

  Assembly assembly_;
  bool tuned_kernels_failed_ = false;
};

}  // namespace octavo
