#pragma once

#include <optional>

#include "training/training_job.h"
#include "worker/session.h"

namespace octavo {

// Scores the model on the validation data during one stage, and follows the best score.
class Validator {
 public:
  // `best` has the tensors that an earlier process has kept under keep_best.
  Validator(Session& session, TrainingJob& job, const pb::Stage& stage, TensorMap best)
      : session_(session), job_(job), stage_(stage), best_(std::move(best)) {}

  // Whether the model is scored once so many of the stage's steps are done.
  bool IsDueAfter(int64_t done) const;
  absl::StatusOr<pb::Score> Validate();
  bool IsOutOfPatience() const;

  // Under keep_best, the model that has scored best in this stage.
  const TensorMap& best() const { return best_; }
  // Puts that model into the state, or else the averages, if there are any. Returns the score of
  // the stage, if it has one.
  absl::StatusOr<std::optional<pb::Score>> Conclude();

 private:
  absl::StatusOr<pb::Score> ScoreState();
  absl::Status FollowBest(const pb::Score& score);

  Session& session_;
  TrainingJob& job_;
  const pb::Stage& stage_;
  TensorMap best_;
  std::unique_ptr<Executor> inference_;
  std::optional<pb::Score> last_score_;
};

}  // namespace octavo
