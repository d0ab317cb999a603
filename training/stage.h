#pragma once

#include <functional>
#include <optional>

#include "training/evaluation/validator.h"
#include "training/reporting/loader_watch.h"
#include "training/reporting/pace_watch.h"
#include "training/reporting/progress_display.h"
#include "training/reporting/stage_profile.h"
#include "training/trainer.h"

namespace octavo {

struct StopRules {
  std::optional<int64_t> at_step;
  std::function<bool()> requested;  // Asked on every rank before each step.
};

struct TrainingOptions {
  Recorder* recorder;  // Null on all ranks but the leader.
  StopRules stop;
  bool profile;
};

// The first of a job's stages that has not ended, for as long as this process works on it. All
// ranks make the same calls: see loop.cc.
class Stage {
 public:
  struct StepResult {
    double loss = NAN, learning_rate = NAN, seconds = 0;
    bool wants_checkpoint = false;
  };

  // `best` is what an earlier process has kept of this stage under keep_best.
  Stage(Session& session, TrainingJob& job, const TrainingOptions& options, TensorMap best,
        bool stop_requested);

  // Prepares the state, unless the stage has begun before. One without steps is also scored here.
  absl::Status Begin();
  absl::StatusOr<StepResult> TakeStep();
  absl::Status PruneIfDue();
  absl::Status ValidateAndRecord(const StepResult& step);
  absl::Status SaveCheckpoint();
  // Keeps the best model, enters the stage's result in the manifest, and saves a checkpoint.
  absl::Status End();

  bool IsOver() const { return done() >= steps_ || validator_.IsOutOfPatience(); }
  // A stage without steps is never stopped.
  bool ShouldStop() const;
  bool stop_requested() const { return stop_requested_; }
  bool has_taken_steps() const { return progress_.step() > resumed_at_; }
  bool has_ended() const { return progress_.finished_size() > index_; }
  const StageProfile& profile() const { return profile_; }

 private:
  int64_t done() const { return progress_.step() - progress_.current().first_step(); }
  absl::Status PrepareState();
  bool NeedsFreshOptimizer() const;
  bool Averages() const { return steps_ > 0 && job_.spec().train().has_ema(); }
  absl::Status Cluster();
  // Replaces the trainer by one for the rest of the stage.
  absl::Status StartTrainer();
  // These two take the number of the stage's steps that are done.
  Trainer::Step StepAfter(int64_t steps) const;
  // Whether the state is read or changed then, so that the next step must not start early.
  bool PausesAfter(int64_t steps) const;

  Session& session_;
  TrainingJob& job_;
  const TrainingOptions& options_;
  pb::Progress& progress_;
  const int index_;
  const pb::Stage& spec_;
  const int64_t steps_, resumed_at_;
  bool stop_requested_;

  Validator validator_;
  std::optional<Trainer> trainer_;
  bool trainer_is_tuned_ = false, is_timed_ = false;
  Stopwatch step_time_;
  StageProfile profile_;
  std::optional<ProgressDisplay> display_;
  LoaderWatch loader_watch_;
  PaceWatch pace_watch_;
};

}  // namespace octavo
