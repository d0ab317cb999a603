#include "orchestrator/preflight/duration.h"

#include "base/stopwatch.h"
#include "orchestrator/coordinator.h"
#include "orchestrator/preflight/preflight.h"
#include "quant/frozen_model.h"
#include "training/calibration/passes.h"
#include "training/reporting/checkpoints.h"
#include "training/stage_mode.h"
#include "training/trainer.h"

namespace octavo {
namespace {

// The first step prepares its kernels, and is not timed.
absl::StatusOr<double> SecondsPerStep(Session& session, const Workload& w,
                                      const StepRecipe& recipe) {
  constexpr int64_t kMostSteps = 20;
  constexpr double kEnoughSeconds = 0.1;
  ASSIGN_OR_RETURN(auto executor, session.Launch(recipe.micro_batches, [&] {
    return TrainingStep(recipe, PrecisionOf(w.manifest()));
  }));
  Trainer trainer(std::move(executor), w.train.source, w.spec().seed(), 0, kMostSteps + 1);
  const auto take_step = [&] {
    const absl::Status status = trainer.Train({.learning_rate = 0}, std::nullopt).status();
    return IsDivergence(status) ? absl::OkStatus() : status;  // The ranges are made up.
  };
  RETURN_IF_ERROR(take_step());
  const Stopwatch stopwatch;
  int64_t steps = 0;
  for (; steps < kMostSteps && stopwatch.Seconds() < kEnoughSeconds; ++steps)
    RETURN_IF_ERROR(take_step());
  return stopwatch.Seconds() / static_cast<double>(steps);
}

}  // namespace

absl::StatusOr<double> EstimateDuration(Workload w) {
  // What one sample costs, in samples of a training step. A ptq stage also learns the rounding.
  constexpr double kScoring = 0.4, kCalibrating = 5, kCalibratingForPtq = 20;
  Communicator alone;
  ASSIGN_OR_RETURN(const auto session, Coordinator::Create(alone, 0, [&] { return w.spec(); }));
  RETURN_IF_ERROR(RunPreflight(w, session->cluster(), session->rules()).status());
  w.checkpoint.tensors = WithDefaultRanges(w.quantized_model, std::move(w.checkpoint.tensors));
  RETURN_IF_ERROR(RestoreState(*session, w).status());
  const double batch = w.spec().train().batch();
  double seconds = 0;
  for (int i = 0; i < w.spec().train().stages_size(); ++i) {
    const pb::Stage& stage = w.spec().train().stages(i);
    const bool calibrates = ModeOf(stage).quantized() && !w.manifest().quantized();
    w.manifest().set_quantized(ModeOf(stage).quantized());
    const double trained = static_cast<double>(w.StepsOf(stage)) * batch,
                 validations = std::ceil(trained / static_cast<double>(w.train.size()));
    double samples =
        trained + kScoring * std::max(validations, 1.0) * static_cast<double>(w.validation.size());
    if (calibrates)
      samples += (ModeOf(stage).takes_steps() ? kCalibrating : kCalibratingForPtq) *
                 static_cast<double>(SamplesToCalibrateOn(w, 0).count);
    ASSIGN_OR_RETURN(const double step, SecondsPerStep(*session, w, w.StageRecipe(i)));
    seconds += step * samples / batch;
  }
  return seconds;
}

}  // namespace octavo
