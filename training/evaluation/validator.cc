#include "training/evaluation/validator.h"

#include <cmath>

#include "base/log.h"
#include "formats/scores.h"
#include "quant/algorithms/pruning.h"
#include "training/averaging.h"
#include "training/calibration/ranges.h"
#include "training/distillation.h"
#include "training/evaluation/comparison.h"
#include "training/evaluation/evaluator.h"
#include "training/optimizer.h"
#include "training/trainer.h"

namespace octavo {

bool Validator::IsDueAfter(int64_t done) const {
  const auto epochs = [&](int64_t steps) {
    return steps * job_.spec().train().batch() / job_.train.size();
  };
  if (done == job_.StepsOf(stage_)) return true;
  return stage_.has_validate_every() ? done % stage_.validate_every() == 0
                                     : epochs(done) > epochs(done - 1);
}

absl::StatusOr<pb::Score> Validator::Validate() {
  RETURN_IF_ERROR(SwapAverages(session_.state()));
  ASSIGN_OR_RETURN(pb::Score score, ScoreState());
  RETURN_IF_ERROR(SwapAverages(session_.state()));
  return score;
}

absl::StatusOr<pb::Score> Validator::ScoreState() {
  if (job_.manifest().quantized()) RETURN_IF_ERROR(ApplyRangeFloors(session_, job_));
  if (inference_ == nullptr) {
    ASSIGN_OR_RETURN(inference_, LaunchScoring(session_, job_, *job_.validation.source, *job_.task,
                                               job_.manifest().quantized()));
  }
  ASSIGN_OR_RETURN(pb::Score score,
                   Evaluate(*inference_, job_.validation.source, {.task = job_.task.get()}));
  // A checkpoint and the log keep only the metrics, so a followed figure of the classes joins
  // those.
  const std::string& followed = stage_.keep_best().metric();
  if (!followed.empty() && !Figures(score).contains(followed))
    AddMetric(followed, FigureOf(score, followed).value_or(NAN), score);
  score = Abridged(std::move(score));
  if (job_.StepsOf(stage_) > 0 && !std::isfinite(score.loss())) {
    const std::string& last = job_.model.LayerOf(job_.model.outputs()[0]);
    return session_.communicator().Agree(
        Diverged(job_.manifest().progress().step(),
                 "the validation outputs of layer " + last + " are huge or not finite"));
  }
  last_score_ = score;
  if (!job_.manifest().quantized()) NoteFloatScore(job_, score);
  RETURN_IF_ERROR(FollowBest(score));
  return score;
}

absl::Status Validator::FollowBest(const pb::Score& score) {
  pb::Progress& progress = *job_.manifest().mutable_progress();
  pb::Progress::Current& current = *progress.mutable_current();
  // Skip keep_best until pruning has reached its target sparsity.
  if (progress.step() - current.first_step() < RampSteps(stage_.prune(), job_.StepsOf(stage_)))
    return absl::OkStatus();
  if (current.has_best() &&
      !IsBetter(score, current.best(), stage_.keep_best().metric(),
                /*loss_breaks_ties=*/job_.data_version() != DataVersion::kFirst)) {
    current.set_validations_without_gain(current.validations_without_gain() + 1);
    return absl::OkStatus();
  }
  *current.mutable_best() = score;
  current.set_validations_without_gain(0);
  if (stage_.has_keep_best()) {
    ASSIGN_OR_RETURN(best_, session_.state().Save([](const std::string& name) {
      return !IsOptimizerState(name) && !IsTeacherState(name) && !IsAverage(name) &&
             !name.starts_with(kReferencePrefix);
    }));
  }
  return absl::OkStatus();
}

bool Validator::IsOutOfPatience() const {
  return stage_.has_patience() &&
         job_.manifest().progress().current().validations_without_gain() >= stage_.patience();
}

absl::StatusOr<std::optional<pb::Score>> Validator::Conclude() {
  RETURN_IF_ERROR(AdoptAverages(session_.state()));
  RETURN_IF_ERROR(session_.state().Load(std::exchange(best_, {})));
  if (!last_score_ && job_.manifest().quantized())
    RETURN_IF_ERROR(ApplyRangeFloors(session_, job_));
  if (!last_score_ || !stage_.has_keep_best()) return last_score_;
  const pb::Progress::Current& current = job_.manifest().progress().current();
  if (current.validations_without_gain() > 0 && session_.communicator().leads())
    Log("The last steps gained nothing, so the stage keeps the weights that had %s.",
        ScoreText(current.best()));
  return current.best();
}

}  // namespace octavo
