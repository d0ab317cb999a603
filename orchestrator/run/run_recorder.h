#pragma once

#include <future>

#include "base/stopwatch.h"
#include "orchestrator/run/heartbeat.h"
#include "orchestrator/run/metrics_log.h"
#include "orchestrator/run/run_folder.h"
#include "orchestrator/train.h"

namespace octavo {

// What the leader writes while a job trains. Checkpoints are written on another thread, one at a
// time, and a failure there is reported by a later call.
class RunRecorder final : public Recorder {
 public:
  RunRecorder(const RunFolder& folder, MetricsLog metrics, Heartbeat& heartbeat,
              const pb::JobSpec& job, StepListener on_step)
      : folder_(folder),
        metrics_(std::move(metrics)),
        heartbeat_(heartbeat),
        on_step_(std::move(on_step)),
        settings_(job.checkpoint()),
        batch_(job.train().batch()) {}

  absl::Status Record(const StepRecord& record) override;
  bool CheckpointIsDue(int64_t step) const override;
  absl::Status Save(Checkpoint checkpoint, bool ends_stage) override;
  // Returns once everything so far is on disk. `succeeded` says that training has not failed.
  absl::Status Finish(bool succeeded);

 private:
  // Waits for the checkpoint being written. Older ones go if it is from before `good_step`: only a
  // later step shows that its weights had not diverged.
  absl::Status Settle(int64_t good_step);

  const RunFolder& folder_;
  MetricsLog metrics_;
  Heartbeat& heartbeat_;
  StepListener on_step_;
  pb::Checkpointing settings_;
  int batch_;
  int64_t steps_ = 0;        // Recorded by this process.
  double step_seconds_ = 0;  // A moving average.
  Stopwatch since_flush_, since_checkpoint_;
  std::future<absl::Status> writing_;
  int64_t writing_step_ = 0;
};

}  // namespace octavo
