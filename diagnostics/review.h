// A last look at a run's model: its scores by class, and the samples that it gets most wrong.
#pragma once

#include "diagnostics/mistakes.h"
#include "worker/session.h"

namespace octavo {

struct Review {
  pb::Score score;                // With its classes and its confusion matrix.
  std::vector<Mistake> mistakes;  // The worst first. Only the leader has them.
};

// Scores the session's weights on the validation data. All ranks call this.
absl::StatusOr<Review> ReviewModel(Session& session, const TrainingJob& job);

}  // namespace octavo
