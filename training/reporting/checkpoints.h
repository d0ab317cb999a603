// Between a job's checkpoints and its ranks' state. All ranks call these.
#pragma once

#include "training/reporting/recorder.h"
#include "training/training_job.h"
#include "worker/session.h"

namespace octavo {

// Moves the job's tensors into the state, and returns those of the best model that it has kept.
absl::StatusOr<TensorMap> RestoreState(Session& session, TrainingJob& job);

// If all ranks have the same state, the leader saves it beside `best`, and all hear how that went.
absl::Status SaveState(Session& session, TrainingJob& job, Recorder* recorder,
                       const TensorMap& best, bool ends_stage);

}  // namespace octavo
