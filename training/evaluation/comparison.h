// What the integer model loses against the best float model of its run, for `export.max_loss`. It
// is measured on the validation data or, without any, on a part of the training data.
#pragma once

#include <optional>

#include "training/training_job.h"
#include "worker/session.h"

namespace octavo {

// Keeps a score of the float model on the validation data, if it is the best so far.
void NoteFloatScore(TrainingJob& job, const pb::Score& score);

// Before a stage: scores the float weights, if they are trained and no validation has done so.
absl::Status ScoreFloatModel(Session& session, TrainingJob& job, const pb::Stage& next);

// At the end of a quantized stage: enters its loss in the manifest. `validation` is the stage's
// score, if it has one.
absl::Status CompareWithFloat(Session& session, TrainingJob& job,
                              const std::optional<pb::Score>& validation);

}  // namespace octavo
