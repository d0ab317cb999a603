#include "orchestrator/run/run_recorder.h"

#include <algorithm>
#include <cmath>

namespace octavo {

absl::Status RunRecorder::Record(const StepRecord& record) {
  Json line = metrics_.Add(record);
  line["steps"] = record.step + record.steps_left;
  if (on_step_) on_step_(line);
  constexpr int64_t kAveragedSteps = 100;
  if (record.samples_per_second > 0)
    step_seconds_ =
        std::lerp(step_seconds_, batch_ / record.samples_per_second,
                  1 / static_cast<double>(std::clamp<int64_t>(steps_++, 1, kAveragedSteps)));
  heartbeat_.Update([&](pb::Pulse& pulse) {
    pulse.set_step(record.step);
    pulse.set_steps(record.step + record.steps_left);
    if (record.validation) *pulse.mutable_validation() = *record.validation;
    if (step_seconds_ == 0) return;
    pulse.set_samples_per_second(batch_ / step_seconds_);
    pulse.set_seconds_left(static_cast<double>(record.steps_left) * step_seconds_);
  });
  if (writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    RETURN_IF_ERROR(Settle(record.step));
  }
  if (since_flush_.Seconds() < 1) return absl::OkStatus();
  since_flush_ = {};
  return metrics_.Flush();
}

bool RunRecorder::CheckpointIsDue(int64_t step) const {
  if (settings_.has_every_steps() && step % settings_.every_steps() == 0) return true;
  return since_checkpoint_.Seconds() >= settings_.every_minutes() * 60;
}

absl::Status RunRecorder::Save(Checkpoint checkpoint, bool ends_stage) {
  const int64_t step = checkpoint.manifest.progress().step();
  const Path path =
      ends_stage ? folder_.StageCheckpoint(checkpoint.manifest.progress().finished_size() - 1)
                 : folder_.StepCheckpoint(step);
  RETURN_IF_ERROR(Settle(step));
  RETURN_IF_ERROR(metrics_.Flush());
  since_checkpoint_ = {};
  writing_step_ = step;
  writing_ = std::async(std::launch::async, [path, checkpoint = std::move(checkpoint)]() mutable {
    RETURN_IF_ERROR(WriteCheckpoint(path, std::move(checkpoint)));
    return ReadCheckpoint(path).status();
  });
  return absl::OkStatus();
}

absl::Status RunRecorder::Settle(int64_t good_step) {
  if (!writing_.valid()) return absl::OkStatus();
  RETURN_IF_ERROR(writing_.get());
  return writing_step_ < good_step ? folder_.PruneSteps(writing_step_, settings_.keep())
                                   : absl::OkStatus();
}

absl::Status RunRecorder::Finish(bool succeeded) {
  absl::Status status = Settle(succeeded ? INT64_MAX : 0);
  status.Update(metrics_.Flush());
  return status;
}

}  // namespace octavo
