#pragma once

#include <future>

#include "base/stopwatch.h"
#include "orchestrator/metrics_log.h"
#include "orchestrator/run_folder.h"

namespace octavo {

// What the leader writes while a job trains. Checkpoints are written on another thread, one at a
// time, and a failure there is reported by a later call.
class Recorder {
 public:
  Recorder(const RunFolder& folder, MetricsLog metrics, pb::Checkpointing settings)
      : folder_(folder), metrics_(std::move(metrics)), settings_(std::move(settings)) {}

  absl::Status Record(const StepRecord& record);
  bool CheckpointIsDue(int64_t step) const;
  absl::Status SaveStep(Checkpoint checkpoint);
  absl::Status SaveStage(Checkpoint checkpoint);
  // Returns once everything so far is on disk. `sound` says that training has not failed.
  absl::Status Finish(bool sound);

 private:
  absl::Status Save(const Path& path, Checkpoint checkpoint);
  // Waits for the checkpoint being written. Older ones go if it is from before `good_step`: only a
  // later step shows that its weights had not diverged.
  absl::Status Settle(int64_t good_step);

  const RunFolder& folder_;
  MetricsLog metrics_;
  pb::Checkpointing settings_;
  Stopwatch since_flush_, since_checkpoint_;
  std::future<absl::Status> writing_;
  int64_t writing_step_ = 0;
};

}  // namespace octavo
