// The training loop. A Stage has the details of each line, and steps.cc what one step computes.
#include "training/loop.h"

#include "training/reporting/checkpoints.h"

namespace octavo {
namespace {

// Returns when the stage has ended, or has been stopped with a checkpoint.
absl::Status RunStage(Stage& stage) {
  if (stage.ShouldStop()) return stage.SaveCheckpoint();
  RETURN_IF_ERROR(stage.Begin());
  while (!stage.IsOver()) {
    // Forward, backward, the allreduce of the gradients, and the optimizer's update.
    ASSIGN_OR_RETURN(const Stage::StepResult step, stage.TakeStep());
    RETURN_IF_ERROR(stage.PruneIfDue());
    RETURN_IF_ERROR(stage.ValidateAndRecord(step));
    if (stage.IsOver()) break;
    if (stage.ShouldStop()) return stage.SaveCheckpoint();
    if (step.wants_checkpoint) RETURN_IF_ERROR(stage.SaveCheckpoint());
  }
  return stage.End();
}

}  // namespace

absl::StatusOr<std::vector<StageProfile>> RunStages(Session& session, TrainingJob& job,
                                                    const TrainingOptions& options) {
  ASSIGN_OR_RETURN(TensorMap best, RestoreState(session, job));
  std::vector<StageProfile> profiles;
  for (bool stop_requested = false; !job.finished();) {
    Stage stage(session, job, options, std::exchange(best, {}), stop_requested);
    RETURN_IF_ERROR(RunStage(stage));
    if (options.profile && stage.has_taken_steps()) profiles.push_back(stage.profile());
    if (!stage.has_ended()) break;
    stop_requested = stage.stop_requested();
  }
  ASSIGN_OR_RETURN(job.checkpoint.tensors, session.state().Save());
  return profiles;
}

}  // namespace octavo
