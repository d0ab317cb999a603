#include "training/evaluation/comparison.h"

#include <cmath>

#include "formats/scores.h"
#include "training/evaluation/evaluator.h"

namespace octavo {
namespace {

const OpenData& ComparedOn(const TrainingJob& job) {
  return job.validation.size() > 0 ? job.validation : job.probe;
}

bool HasFloatScore(const TrainingJob& job) {
  const pb::FloatComparison& comparison = job.manifest().comparison();
  return comparison.has_float_score() && comparison.fingerprint() == ComparedOn(job).Fingerprint();
}

}  // namespace

void NoteFloatScore(TrainingJob& job, const pb::Score& score) {
  if (!job.task->has_labels() || !std::isfinite(score.loss())) return;
  if (HasFloatScore(job) &&
      !IsBetter(score, job.manifest().comparison().float_score(), "", /*loss_breaks_ties=*/false))
    return;
  pb::FloatComparison& comparison = *job.manifest().mutable_comparison();
  *comparison.mutable_float_score() = Abridged(score);
  comparison.set_fingerprint(ComparedOn(job).Fingerprint());
}

absl::Status ScoreFloatModel(Session& session, TrainingJob& job, const pb::Stage& next) {
  if (job.manifest().has_comparison()) {
    pb::FloatComparison& comparison = *job.manifest().mutable_comparison();
    comparison.clear_integer_score();
    comparison.clear_loss();
    comparison.clear_chance();
  }
  if (!job.task->has_labels() || job.train.set->facts().made_up || !job.Quantizes() ||
      !job.HasTrainedWeights())
    return absl::OkStatus();
  const bool validates = job.validation.size() > 0;
  const bool only_scores = validates && next.mode() == pb::Stage::FLOAT && job.StepsOf(next) == 0 &&
                           !next.has_prune() && !next.has_cluster();
  if (only_scores || (HasFloatScore(job) && (validates || job.manifest().quantized())))
    return absl::OkStatus();
  ASSIGN_OR_RETURN(const pb::Score score,
                   ScoreOnce(session, job, ComparedOn(job).source, *job.task, /*quantized=*/false));
  NoteFloatScore(job, score);
  return absl::OkStatus();
}

absl::Status CompareWithFloat(Session& session, TrainingJob& job,
                              const std::optional<pb::Score>& validation) {
  if (job.train.set->facts().made_up || (job.task->has_labels() && !HasFloatScore(job)))
    return absl::OkStatus();
  ASSIGN_OR_RETURN(pb::Score score, validation ? *validation
                                               : ScoreOnce(session, job, ComparedOn(job).source,
                                                           *job.task, /*quantized=*/true));
  pb::FloatComparison& comparison = *job.manifest().mutable_comparison();
  std::optional<Shortfall> shortfall =
      job.task->ShortfallOf(score, comparison.float_score(), job.manifest().classes_size());
  // An imported model that does no better than a guess was trained on other labels than these.
  if (!shortfall && job.spec().model().has_onnx() && job.manifest().progress().step() == 0) {
    const std::unique_ptr<Task> agreement = NewAgreement(job.manifest());
    ASSIGN_OR_RETURN(score,
                     ScoreOnce(session, job, job.probe.source, *agreement, /*quantized=*/true));
    shortfall = agreement->ShortfallOf(score, {}, 0);
    comparison.clear_float_score();
  }
  if (!shortfall) return absl::OkStatus();
  *comparison.mutable_integer_score() = Abridged(score);
  comparison.set_loss(shortfall->size);
  comparison.set_chance(shortfall->chance);
  return absl::OkStatus();
}

}  // namespace octavo
