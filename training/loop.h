#pragma once

#include "training/stage.h"

namespace octavo {

// Runs a job's remaining stages on every rank, and keeps its manifest up to date. It returns when
// the job is finished or stopped, with its tensors in the job's checkpoint. With `options.profile`,
// the result has a profile for each stage that has taken steps.
absl::StatusOr<std::vector<StageProfile>> RunStages(Session& session, TrainingJob& job,
                                                    const TrainingOptions& options);

}  // namespace octavo
