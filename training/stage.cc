#include "training/stage.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "formats/scores.h"
#include "quant/algorithms/pruning.h"
#include "training/averaging.h"
#include "training/calibration/calibration.h"
#include "training/distillation.h"
#include "training/evaluation/comparison.h"
#include "training/optimizer.h"
#include "training/reporting/checkpoints.h"
#include "training/stage_mode.h"

namespace octavo {
namespace {

constexpr int64_t kUntimedSteps = 3, kStepsBetweenRanges = 100;

}  // namespace

Stage::Stage(Session& session, TrainingJob& job, const TrainingOptions& options, TensorMap best,
             bool stop_requested)
    : session_(session),
      job_(job),
      options_(options),
      progress_(*job.manifest().mutable_progress()),
      index_(progress_.finished_size()),
      spec_(job.spec().train().stages(index_)),
      steps_(job.StepsOf(spec_)),
      resumed_at_(progress_.step()),
      stop_requested_(stop_requested),
      validator_(session, job, spec_, std::move(best)),
      profile_{absl::StrFormat("stage %d (%s)", index_, ModeName(spec_.mode()))},
      loader_watch_(job.train.set->facts(), job.spec().data().cache_mb()),
      pace_watch_(session.communicator()) {}

absl::Status Stage::Begin() {
  if (!progress_.has_current()) RETURN_IF_ERROR(PrepareState());
  if (options_.recorder != nullptr) {
    display_.emplace(profile_.label, progress_.current().first_step(), steps_,
                     job_.spec().train().batch());
    if (steps_ > 0) Log("%s  %s", profile_.label, Counted(steps_, "step"));
  }
  return steps_ == 0 ? ValidateAndRecord({}) : absl::OkStatus();
}

absl::Status Stage::PrepareState() {
  progress_.mutable_current()->set_first_step(progress_.step());
  if (NeedsFreshOptimizer()) session_.state().EraseIf(IsOptimizerState);
  RETURN_IF_ERROR(ScoreFloatModel(session_, job_, spec_));
  job_.manifest().set_quantized(ModeOf(spec_).quantized());
  if (!job_.task->has_labels() && (steps_ > 0 || spec_.has_prune() || spec_.has_cluster()))
    RETURN_IF_ERROR(KeepReference(session_, job_));
  if (Distills(spec_)) RETURN_IF_ERROR(LoadTeacher(session_, job_, index_));
  RETURN_IF_ERROR(PruneIfDue());
  if (spec_.has_cluster()) {
    RETURN_IF_ERROR(Cluster());
    ForgetCalibration(session_, job_);
  }
  RETURN_IF_ERROR(ModeOf(spec_).PrepareRanges(session_, job_, steps_));
  if (Averages()) RETURN_IF_ERROR(RestartAverages(session_.state()));
  // Such a stage only refines a model, so it must not end with a worse one than it was given.
  const bool only_distills =
      Distills(spec_) && spec_.distill().weight() == 1 && !job_.calibrates_plainly();
  return only_distills && spec_.has_keep_best() && steps_ > 0 ? validator_.Validate().status()
                                                              : absl::OkStatus();
}

// Float gradients pass through live batch norm and QAT's do not, so their moments differ. A layer
// that was frozen has no moments, and Adam corrects those of all layers by one count of steps.
bool Stage::NeedsFreshOptimizer() const {
  for (int earlier = index_ - 1; steps_ > 0 && earlier >= 0; --earlier) {
    if (progress_.finished(earlier).steps() == 0) continue;
    return progress_.finished(earlier).mode() != spec_.mode() ||
           job_.Frozen(spec_) != job_.Frozen(job_.spec().train().stages(earlier));
  }
  return false;
}

absl::Status Stage::StartTrainer() {
  StepRecipe recipe = job_.StageRecipe(index_);
  recipe.ranges_frozen = spec_.has_freeze_ranges_after() && done() >= spec_.freeze_ranges_after();
  trainer_.reset();
  ASSIGN_OR_RETURN(auto executor, session_.Launch(recipe.micro_batches, [&] {
    return TrainingStep(recipe, PrecisionOf(job_.manifest()));
  }));
  trainer_.emplace(std::move(executor), job_.train.source, job_.spec().seed(), progress_.step(),
                   progress_.current().first_step() + steps_);
  trainer_is_tuned_ = session_.rules().tuned_kernels;
  return absl::OkStatus();
}

absl::StatusOr<Stage::StepResult> Stage::TakeStep() {
  // The kernels of a validation have checks of their own, and one of those may have failed.
  if (!trainer_ || done() == spec_.freeze_ranges_after() ||
      trainer_is_tuned_ != session_.rules().tuned_kernels)
    RETURN_IF_ERROR(StartTrainer());
  is_timed_ = progress_.step() >= resumed_at_ + kUntimedSteps || steps_ <= kUntimedSteps;
  if (is_timed_ && options_.profile) trainer_->ProfileInto(&profile_.times);
  if (!trainer_->step_under_way()) step_time_ = {};
  const Trainer::Step step = StepAfter(done());
  const absl::StatusOr<Trainer::Result> result = trainer_->Train(
      step, PausesAfter(done() + 1) ? std::nullopt : std::optional(StepAfter(done() + 1)));
  if (IsDivergence(result.status())) return session_.communicator().Agree(result.status());
  RETURN_IF_ERROR(result.status());
  const double seconds = std::exchange(step_time_, {}).Seconds();
  stop_requested_ = result->requested.stop;
  RETURN_IF_ERROR(pace_watch_.Add(result->own_pace));
  progress_.set_step(progress_.step() + 1);
  if (result->skipped > 0) progress_.set_skipped(progress_.skipped() + result->skipped);
  if (is_timed_) {
    pb::Progress::Current& current = *progress_.mutable_current();
    ++profile_.steps;
    profile_.seconds += seconds;
    current.set_timed_steps(current.timed_steps() + 1);
    current.set_timed_seconds(current.timed_seconds() + seconds);
    if (options_.recorder != nullptr)
      loader_watch_.Add(seconds, result->waited_seconds, done() == steps_);
  }
  return StepResult{result->loss, step.learning_rate, seconds, result->requested.checkpoint};
}

Trainer::Step Stage::StepAfter(int64_t steps) const {
  const int64_t step = progress_.current().first_step() + steps + 1;
  return {
      LearningRate(spec_, steps, steps_),
      {options_.stop.requested(),
       options_.recorder != nullptr && options_.recorder->CheckpointIsDue(step)},
      Averages() ? std::optional(AverageShare(job_.spec().train().ema(), steps)) : std::nullopt};
}

bool Stage::PausesAfter(int64_t steps) const {
  const int64_t step = progress_.current().first_step() + steps;
  const auto& checkpoints = job_.spec().checkpoint();
  return options_.profile || validator_.IsDueAfter(steps) || steps % kStepsBetweenRanges == 0 ||
         steps == spec_.freeze_ranges_after() || step == options_.stop.at_step ||
         (checkpoints.has_every_steps() && step % checkpoints.every_steps() == 0) ||
         (spec_.has_prune() && SparsityAfter(spec_.prune(), steps, steps_));
}

// Each rank prunes its own copy of the weights, and comes to the same result.
absl::Status Stage::PruneIfDue() {
  const std::optional<double> sparsity =
      spec_.has_prune() ? SparsityAfter(spec_.prune(), done(), steps_) : std::nullopt;
  if (!sparsity) return absl::OkStatus();
  const std::set<std::string> frozen = job_.Frozen(spec_),
                              learning = WeightsToPrune(job_.model, {}, frozen);
  for (const std::string& name : WeightsToPrune(job_.model, spec_.prune(), frozen)) {
    const std::string mask = PrunedName(name);
    ASSIGN_OR_RETURN(TensorMap pair, session_.state().Save([&](const std::string& other) {
      return other == name || other == mask;
    }));
    pair.try_emplace(mask, pair.at(name).type().As(DType::kUint8));
    PruneSmallest(pair.at(name), pair.at(mask), learning.contains(name) ? *sparsity : 0,
                  spec_.prune().keep_zeros() && done() == 0);
    RETURN_IF_ERROR(session_.state().Load(pair));
  }
  // The new zeros must leave their clusters, and their averages.
  RETURN_IF_ERROR(Cluster());
  return Averages() ? RestartAverages(session_.state()) : absl::OkStatus();
}

absl::Status Stage::Cluster() {
  for (const auto& [name, how] : job_.ClusteredBy(index_)) {
    ASSIGN_OR_RETURN(TensorMap tensors,
                     session_.state().Save(
                         [wanted = name](const std::string& other) { return other == wanted; }));
    tensors[ClustersName(name)] = ClusterWeights(tensors.at(name), how);
    RETURN_IF_ERROR(session_.state().Load(tensors));
  }
  return absl::OkStatus();
}

absl::Status Stage::ValidateAndRecord(const StepResult& step) {
  const int batch = job_.spec().train().batch();
  StepRecord record = {progress_.step(), index_, Ratio(progress_.step() * batch, job_.train.size()),
                       step.loss, step.learning_rate};
  const bool validates = validator_.IsDueAfter(done());
  if (validates && job_.validation.size() > 0) {
    ASSIGN_OR_RETURN(record.validation, validator_.Validate());
  }
  if (!display_) return absl::OkStatus();
  display_->Show(record, step.seconds);
  record.steps_left = job_.StepsLeft();
  if (step.seconds > 0) record.samples_per_second = batch / step.seconds;
  if (job_.manifest().quantized() && (validates || done() % kStepsBetweenRanges == 0)) {
    ASSIGN_OR_RETURN(record.ranges, session_.state().Save(IsRangeName));
  }
  return options_.recorder->Record(record);
}

bool Stage::ShouldStop() const {
  return steps_ > 0 &&
         (stop_requested_ || (options_.stop.at_step && progress_.step() >= *options_.stop.at_step));
}

absl::Status Stage::SaveCheckpoint() {
  const Stopwatch saving;
  RETURN_IF_ERROR(
      SaveState(session_, job_, options_.recorder, validator_.best(), /*ends_stage=*/false));
  if (is_timed_) profile_.checkpoint_seconds += saving.Seconds();
  return absl::OkStatus();
}

absl::Status Stage::End() {
  trainer_.reset();
  if (validator_.IsOutOfPatience() && options_.recorder != nullptr)
    Log("No gain in %s: the stage ends.", Counted(spec_.patience(), "validation"));
  const pb::Progress::Current& current = progress_.current();
  pb::StageResult result;
  result.set_mode(spec_.mode());
  result.set_data_fingerprint(job_.manifest().data_fingerprint());
  result.set_steps(done());
  if (current.timed_steps() > 0) {
    const int64_t samples = current.timed_steps() * job_.spec().train().batch();
    result.set_samples_per_second(static_cast<double>(samples) / current.timed_seconds());
  }
  ASSIGN_OR_RETURN(const std::optional<pb::Score> score, validator_.Conclude());
  if (score) *result.mutable_validation() = *score;
  *result.mutable_methods() = current.methods();
  if (job_.manifest().quantized()) RETURN_IF_ERROR(CompareWithFloat(session_, job_, score));
  session_.state().EraseIf(IsTeacherState);
  *progress_.add_finished() = result;
  progress_.clear_current();
  const absl::Status saved = SaveState(session_, job_, options_.recorder, {}, /*ends_stage=*/true);
  if (!saved.ok()) progress_.mutable_finished()->RemoveLast();
  return saved;
}

}  // namespace octavo
