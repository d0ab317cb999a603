#include "orchestrator/stages.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/text.h"
#include "formats/scores.h"
#include "orchestrator/calibration.h"
#include "orchestrator/loader_watch.h"
#include "orchestrator/pace_watch.h"
#include "orchestrator/pruning.h"
#include "orchestrator/teachers.h"
#include "quant/algorithms/pruning.h"
#include "quant/units.h"
#include "training/optimizer.h"
#include "training/trainer.h"

namespace octavo {
namespace {

constexpr std::string_view kBestPrefix = "best/";
constexpr int64_t kUntimedSteps = 3, kStepsBetweenRanges = 100;

absl::Status CheckFinite(const TensorMap& tensors, int64_t step, ThreadPool& pool) {
  const std::vector<std::string> names = Keys(tensors);
  std::vector<char> sound(names.size());
  pool.ForEach(std::ssize(names), [&](int64_t i) {
    const Tensor& tensor = tensors.at(names[i]);
    sound[i] = static_cast<char>(tensor.type().dtype != DType::kFloat32 ||
                                 AllFinite(tensor.values<float>()));
  });
  const auto first = std::ranges::find(sound, 0);
  return first == sound.end()
             ? absl::OkStatus()
             : Diverged(step, "the tensor " + names[first - sound.begin()] + " is not finite");
}

}  // namespace

StageRunner::StageRunner(Coordinator& coordinator, Workload& workload, Recorder* recorder,
                         StopRules stop, bool profiles)
    : coordinator_(coordinator),
      workload_(workload),
      progress_(*workload.manifest().mutable_progress()),
      state_(coordinator.worker().state),
      recorder_(recorder),
      stop_(std::move(stop)),
      profiling_(profiles) {}

absl::Status StageRunner::Run() {
  if (workload_.manifest().tuned_kernels_failed()) coordinator_.AvoidTunedKernels();
  TensorMap current;
  for (auto& [name, tensor] : std::exchange(workload_.checkpoint.tensors, {})) {
    (name.starts_with(kBestPrefix) ? best_[name.substr(kBestPrefix.size())] : current[name]) =
        std::move(tensor);
  }
  RETURN_IF_ERROR(coordinator_.world().Agree(state_.Load(std::exchange(current, {}))));
  while (!workload_.finished()) {
    const int index = progress_.finished_size();
    const pb::Stage& spec = workload_.spec().train().stages(index);
    Stage stage = {spec, index, workload_.StepsOf(spec)};
    if (stage.steps == 0 || !ShouldStop()) RETURN_IF_ERROR(RunStage(stage));
    if (progress_.finished_size() > index) continue;
    RETURN_IF_ERROR(SaveTogether(&Recorder::SaveStep));
    break;
  }
  ASSIGN_OR_RETURN(workload_.checkpoint.tensors, state_.Save());
  return absl::OkStatus();
}

absl::Status StageRunner::RunStage(Stage& stage) {
  const std::string label =
      absl::StrFormat("stage %d (%s)", stage.index, ModeName(stage.spec.mode()));
  if (!progress_.has_current()) RETURN_IF_ERROR(Begin(stage));
  if (recorder_ != nullptr) {
    stage.display.emplace(label, progress_.current().first_step(), stage.steps,
                          workload_.spec().train().batch());
    if (stage.steps > 0) Log("%s  %s", label, Counted(stage.steps, "step"));
  }
  if (stage.steps == 0) {
    RETURN_IF_ERROR(AfterStep(stage, Record(stage, NAN, NAN), 0));
    return End(stage);
  }
  ASSIGN_OR_RETURN(const bool ended, TakeSteps(stage));
  stage.profile.label = label;
  if (profiling_) profiles_.push_back(stage.profile);
  return ended ? End(stage) : absl::OkStatus();
}

absl::Status StageRunner::Begin(const Stage& stage) {
  progress_.mutable_current()->set_first_step(progress_.step());
  const pb::Stage::Mode mode = stage.spec.mode();
  // Float gradients pass through live batch norm and QAT's do not, so their moments differ. A layer
  // that thaws has none, and the count of steps that Adam corrects them by is one for all.
  const auto trained =
      std::find_if(progress_.finished().rbegin(), progress_.finished().rend(),
                   [](const pb::StageResult& result) { return result.steps() > 0; });
  if (stage.steps > 0 && trained != progress_.finished().rend() &&
      (trained->mode() != mode ||
       workload_.Frozen(stage.spec) !=
           workload_.Frozen(workload_.spec().train().stages(
               static_cast<int>(progress_.finished().rend() - trained) - 1)))) {
    state_.EraseIf(IsOptimizerState);
  }
  if (stage.steps > 0 && mode == pb::Stage::FLOAT) state_.EraseIf(IsRangeName);
  workload_.manifest().set_quantized(mode != pb::Stage::FLOAT);
  if (mode == pb::Stage::PTQ) state_.EraseIf(IsRangeName);
  if (Distills(stage.spec)) RETURN_IF_ERROR(SeatTeacher(coordinator_, workload_, stage.index));
  RETURN_IF_ERROR(PruneIfDue(workload_, stage.spec, 0, state_));
  return mode != pb::Stage::FLOAT ? CalibrateRanges(coordinator_, workload_) : absl::OkStatus();
}

absl::Status StageRunner::StartTrainer(const Stage& stage, std::optional<Trainer>& trainer) {
  const int64_t first = progress_.current().first_step();
  StepRecipe recipe = workload_.StageRecipe(stage.index);
  recipe.scheme.ranges_frozen = stage.spec.has_freeze_ranges_after() &&
                                progress_.step() - first >= stage.spec.freeze_ranges_after();
  trainer.reset();
  ASSIGN_OR_RETURN(auto executor, coordinator_.Launch(recipe.micro_batches, [&] {
    return TrainingStep(recipe, PrecisionOf(workload_.manifest()));
  }));
  trainer.emplace(std::move(executor), workload_.train.source, workload_.spec().seed(),
                  progress_.step(), first + stage.steps);
  return absl::OkStatus();
}

absl::StatusOr<bool> StageRunner::TakeSteps(Stage& stage) {
  pb::Progress::Current& current = *progress_.mutable_current();
  const int64_t resumed_at = progress_.step(), end = current.first_step() + stage.steps;
  std::optional<Trainer> trainer;
  bool is_tuned = false;
  LoaderWatch watch(workload_.train.set->facts(), workload_.spec().data().cache_mb());
  PaceWatch paces(coordinator_.world());
  Stopwatch stopwatch;
  while (true) {
    const int64_t done = progress_.step() - current.first_step();
    // The kernels of a validation have checks of their own, and one of those may have failed.
    if (!trainer || done == stage.spec.freeze_ranges_after() ||
        is_tuned != coordinator_.rules().tuned_kernels) {
      RETURN_IF_ERROR(StartTrainer(stage, trainer));
      is_tuned = coordinator_.rules().tuned_kernels;
    }
    const bool timed =
        progress_.step() >= resumed_at + kUntimedSteps || stage.steps <= kUntimedSteps;
    if (timed && profiling_) trainer->ProfileInto(&stage.profile.times);
    if (!trainer->step_under_way()) stopwatch = {};
    const Trainer::Step step = StepAfter(stage, done);
    const absl::StatusOr<Trainer::Result> result = trainer->Train(
        step,
        PausesAfter(stage, done + 1) ? std::nullopt : std::optional(StepAfter(stage, done + 1)));
    if (IsDivergence(result.status())) return coordinator_.world().Agree(result.status());
    RETURN_IF_ERROR(result.status());
    const double seconds = std::exchange(stopwatch, {}).Seconds();
    stop_requested_ = result->requested.stop;
    RETURN_IF_ERROR(paces.Add(result->own_pace));
    progress_.set_step(progress_.step() + 1);
    if (result->skipped > 0) progress_.set_skipped(progress_.skipped() + result->skipped);
    if (timed) {
      ++stage.profile.steps;
      stage.profile.seconds += seconds;
      current.set_timed_steps(current.timed_steps() + 1);
      current.set_timed_seconds(current.timed_seconds() + seconds);
      if (recorder_ != nullptr) watch.Add(seconds, result->waited_seconds, progress_.step() == end);
    }
    RETURN_IF_ERROR(PruneIfDue(workload_, stage.spec, done + 1, state_));
    RETURN_IF_ERROR(AfterStep(stage, Record(stage, result->loss, step.learning_rate), seconds));

    const bool out_of_patience =
        stage.spec.has_patience() && current.validations_without_gain() >= stage.spec.patience();
    if (out_of_patience && recorder_ != nullptr) {
      Log("No gain in %s: the stage ends.", Counted(stage.spec.patience(), "validation"));
    }
    if (progress_.step() == end || out_of_patience) return true;
    if (ShouldStop()) return false;
    const Stopwatch saving;
    if (result->requested.checkpoint) RETURN_IF_ERROR(SaveTogether(&Recorder::SaveStep));
    if (timed) stage.profile.checkpoint_seconds += saving.Seconds();
  }
}

Trainer::Step StageRunner::StepAfter(const Stage& stage, int64_t done) const {
  const int64_t step = progress_.current().first_step() + done + 1;
  return {LearningRate(stage.spec, done, stage.steps),
          {stop_.requested(), recorder_ != nullptr && recorder_->CheckpointIsDue(step)}};
}

bool StageRunner::PausesAfter(const Stage& stage, int64_t done) const {
  const int64_t step = progress_.current().first_step() + done;
  const auto& checkpoints = workload_.spec().checkpoint();
  return profiling_ || ValidatesAfter(stage, done) || done % kStepsBetweenRanges == 0 ||
         done == stage.spec.freeze_ranges_after() || step == stop_.at_step ||
         (checkpoints.has_every_steps() && step % checkpoints.every_steps() == 0) ||
         (stage.spec.has_prune() && SparsityAfter(stage.spec.prune(), done, stage.steps));
}

bool StageRunner::ValidatesAfter(const Stage& stage, int64_t done) const {
  const auto epochs = [&](int64_t steps) {
    return steps * workload_.spec().train().batch() / workload_.train.size();
  };
  if (done == stage.steps) return true;
  return stage.spec.has_validate_every() ? done % stage.spec.validate_every() == 0
                                         : epochs(done) > epochs(done - 1);
}

absl::Status StageRunner::AfterStep(Stage& stage, StepRecord record, double seconds) {
  const int64_t done = progress_.step() - progress_.current().first_step();
  const bool due = ValidatesAfter(stage, done);
  if (due && workload_.validation.size() > 0) {
    ASSIGN_OR_RETURN(record.validation, Validate(stage));
  }
  if (recorder_ == nullptr || !stage.display) return absl::OkStatus();
  stage.display->Show(record, seconds);
  record.steps_left = workload_.StepsLeft();
  if (seconds > 0) record.samples_per_second = workload_.spec().train().batch() / seconds;
  if (workload_.manifest().quantized() && (due || done % kStepsBetweenRanges == 0)) {
    ASSIGN_OR_RETURN(record.ranges, state_.Save(IsRangeName));
  }
  return recorder_->Record(record);
}

absl::StatusOr<pb::Score> StageRunner::Validate(Stage& stage) {
  if (stage.inference == nullptr) {
    ASSIGN_OR_RETURN(stage.inference,
                     coordinator_.LaunchInference(workload_, *workload_.validation.source));
  }
  ASSIGN_OR_RETURN(pb::Score score, Evaluate(*stage.inference, workload_.validation.source,
                                             {.task = workload_.task.get()}));
  // A figure of the classes joins the metrics, which are all that a checkpoint and the log keep.
  const std::string& followed = stage.spec.keep_best().metric();
  if (!followed.empty() && !Figures(score).contains(followed))
    AddMetric(followed, FigureOf(score, followed).value_or(NAN), score);
  score = Abridged(std::move(score));
  if (stage.steps > 0 && !std::isfinite(score.loss())) {
    const std::string& last = workload_.model.producer(workload_.model.outputs()[0]).layer;
    return coordinator_.world().Agree(Diverged(
        progress_.step(), "the validation outputs of layer " + last + " are huge or not finite"));
  }
  stage.last_score = score;
  pb::Progress::Current& current = *progress_.mutable_current();
  // Skip keep_best until pruning has reached its target sparsity.
  if (progress_.step() - current.first_step() < RampSteps(stage.spec.prune(), stage.steps))
    return score;
  if (current.has_best() &&
      !IsBetter(score, current.best(), followed,
                /*loss_breaks_ties=*/workload_.data_version() != DataVersion::kFirst)) {
    current.set_validations_without_gain(current.validations_without_gain() + 1);
    return score;
  }
  *current.mutable_best() = score;
  current.set_validations_without_gain(0);
  if (stage.spec.has_keep_best()) {
    ASSIGN_OR_RETURN(best_, state_.Save([](const std::string& name) {
      return !IsOptimizerState(name) && !IsTeacherState(name);
    }));
  }
  return score;
}

absl::Status StageRunner::End(const Stage& stage) {
  const pb::Progress::Current current = progress_.current();
  pb::StageResult result;
  result.set_mode(stage.spec.mode());
  result.set_data_fingerprint(workload_.manifest().data_fingerprint());
  result.set_steps(progress_.step() - current.first_step());
  if (current.timed_steps() > 0) {
    const int64_t samples = current.timed_steps() * workload_.spec().train().batch();
    result.set_samples_per_second(static_cast<double>(samples) / current.timed_seconds());
  }
  if (stage.last_score)
    *result.mutable_validation() = stage.spec.has_keep_best() ? current.best() : *stage.last_score;
  RETURN_IF_ERROR(state_.Load(std::exchange(best_, {})));
  state_.EraseIf(IsTeacherState);
  *progress_.add_finished() = result;
  progress_.clear_current();
  const absl::Status saved = SaveTogether(&Recorder::SaveStage);
  if (!saved.ok()) progress_.mutable_finished()->RemoveLast();
  return saved;
}

bool StageRunner::ShouldStop() const {
  return stop_requested_ || (stop_.at_step && progress_.step() >= *stop_.at_step);
}

absl::StatusOr<Checkpoint> StageRunner::Snapshot() const {
  Checkpoint checkpoint = {workload_.manifest()};
  ASSIGN_OR_RETURN(checkpoint.tensors, state_.Save());
  RETURN_IF_ERROR(CheckFinite(checkpoint.tensors, progress_.step(), coordinator_.worker().pool));
  for (const auto& [name, tensor] : best_)
    checkpoint.tensors[std::string(kBestPrefix) + name] = tensor;
  return checkpoint;
}

absl::Status StageRunner::SaveTogether(absl::Status (Recorder::*save)(Checkpoint)) {
  if (coordinator_.tuned_kernels_failed()) workload_.manifest().set_tuned_kernels_failed(true);
  if (World& world = coordinator_.world(); world.size() > 1) {
    ASSIGN_OR_RETURN(const uint64_t digest, state_.Digest());
    RETURN_IF_ERROR(world.CheckSame(
        absl::StrCat(digest),
        absl::InternalError("the weights are not those of rank 0, so no checkpoint is written. "
                            "Check that host's memory. Run again to resume.")));
  }
  const auto lead = [&]() -> absl::Status {
    ASSIGN_OR_RETURN(Checkpoint checkpoint, Snapshot());
    return (recorder_->*save)(std::move(checkpoint));
  };
  return coordinator_.world().Agree(recorder_ != nullptr ? lead() : absl::OkStatus());
}

StepRecord StageRunner::Record(const Stage& stage, double loss, double learning_rate) const {
  const int64_t samples = progress_.step() * workload_.spec().train().batch();
  const double epoch = static_cast<double>(samples) / static_cast<double>(workload_.train.size());
  return {progress_.step(), stage.index, epoch, loss, learning_rate};
}

}  // namespace octavo
