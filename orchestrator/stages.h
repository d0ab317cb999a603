#pragma once

#include <functional>
#include <optional>

#include "orchestrator/coordinator.h"
#include "orchestrator/progress_display.h"
#include "orchestrator/run/recorder.h"
#include "orchestrator/stage_profile.h"
#include "training/trainer.h"

namespace octavo {

struct StopRules {
  std::optional<int64_t> at_step;
  std::function<bool()> requested;  // Asked on every rank before each step.
};

// Runs a workload's remaining stages on every rank, and keeps its manifest up to date.
class StageRunner {
 public:
  // Only the leader has a recorder.
  StageRunner(Coordinator& coordinator, Workload& workload, Recorder* recorder, StopRules stop,
              bool profiles);

  // Returns when the job is finished or stopped, with its tensors in the workload's checkpoint.
  absl::Status Run();

  // Of the stages that it has taken steps in.
  const std::vector<StageProfile>& profiles() const { return profiles_; }

 private:
  // What lives as long as this process works on one stage.
  struct Stage {
    const pb::Stage& spec;
    int index;
    int64_t steps;
    std::unique_ptr<Executor> inference;
    std::optional<ProgressDisplay> display;
    std::optional<pb::Score> last_score;
    StageProfile profile;
  };

  absl::Status RunStage(Stage& stage);
  absl::Status Begin(const Stage& stage);
  // Replaces `trainer` by one for the rest of the stage.
  absl::Status StartTrainer(const Stage& stage, std::optional<Trainer>& trainer);
  // Returns whether the stage has come to its end.
  absl::StatusOr<bool> TakeSteps(Stage& stage);
  // These take the number of the stage's steps that are done.
  Trainer::Step StepAfter(const Stage& stage, int64_t done) const;
  // Whether the state is read or changed then, so that the next step must not start early.
  bool PausesAfter(const Stage& stage, int64_t done) const;
  bool ValidatesAfter(const Stage& stage, int64_t done) const;
  absl::Status AfterStep(Stage& stage, StepRecord record, double seconds);
  absl::StatusOr<pb::Score> Validate(Stage& stage);
  absl::Status End(const Stage& stage);

  bool ShouldStop() const;
  absl::StatusOr<Checkpoint> Snapshot() const;
  // If all ranks have the same state, the leader saves a snapshot, and all hear how that went.
  absl::Status SaveTogether(absl::Status (Recorder::*save)(Checkpoint));
  StepRecord Record(const Stage& stage, double loss, double learning_rate) const;

  Coordinator& coordinator_;
  Workload& workload_;
  pb::Progress& progress_;
  State& state_;
  Recorder* recorder_;
  StopRules stop_;
  bool stop_requested_ = false;
  bool profiling_;
  std::vector<StageProfile> profiles_;
  TensorMap best_;  // Under keep_best: the model that scored best in this stage.
};

}  // namespace octavo
