#pragma once

#include <functional>
#include <memory>

#include "orchestrator/workload.h"
#include "worker/assemble.h"
#include "training/evaluator.h"
#include "worker/executor.h"

namespace octavo {

// Every rank has one, and all make the same calls. The leader's decides; the others' hear from it.
// Errors are agreed on by all ranks.
class Coordinator {
 public:
  // Calls `read_job` on the leader. `threads` is 0 unless the user has chosen.
  static absl::StatusOr<std::unique_ptr<Coordinator>> Create(
      World& world, int threads, const std::function<absl::StatusOr<pb::JobSpec>()>& read_job);

  World& world() { return worker().world; }
  Worker& worker() { return *assembly_.worker; }
  const pb::Cluster& cluster() const { return assembly_.cluster; }
  const PlacementRules& rules() const { return assembly_.rules; }

  // Calls `make` on the leader, and gives every rank that workload, with the indexes of its data.
  absl::StatusOr<Workload> Share(const std::function<absl::StatusOr<Workload>()>& make);

  // Gives every rank the leader's tensors.
  absl::Status Share(TensorMap& tensors);

  // Whether a tuned kernel has failed its check on some rank, now or before a resume.
  bool tuned_kernels_failed() const { return tuned_kernels_failed_; }
  void AvoidTunedKernels();

  // Calls `build` on the leader, and gives every rank its part of that step. If a tuned kernel
  // fails its check on any rank, all do without tuned kernels from then on.
  absl::StatusOr<std::unique_ptr<Executor>> Launch(int micro_batches,
                                                   const std::function<Graph()>& build);

  // The InferenceStep of the workload's model as it now is, sized for `source`.
  absl::StatusOr<std::unique_ptr<Executor>> LaunchInference(const Workload& workload,
                                                            const Source& source);

 private:
  explicit Coordinator(Assembly assembly) : assembly_(std::move(assembly)) {}

  // Gives every rank the first failed check of a tuned kernel among them all, or nothing.
  absl::StatusOr<std::string> AgreeOnFailedCheck(const absl::Status& own);

  Assembly assembly_;
  bool tuned_kernels_failed_ = false;
};

// "2 ranks with 8 threads in all, on CPU (AVX2)", or "2 ranks on NVIDIA H100".
std::string Describe(const pb::Cluster& cluster);

}  // namespace octavo
