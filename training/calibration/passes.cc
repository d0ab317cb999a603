#include "training/calibration/passes.h"

#include "base/log.h"
#include "base/text.h"
#include "training/trainer.h"

namespace octavo {
namespace {

constexpr int64_t kUsualSamples = 256;

CalibrationSamples NextSamples(const TrainingJob& job) {
  const int64_t batch = job.spec().train().batch();
  return {job.manifest().progress().step() * batch, RoundUp(kUsualSamples, batch)};
}

absl::StatusOr<int64_t> RunOn(Session& session, const TrainingJob& job, const StepRecipe& recipe,
                              CalibrationSamples samples, const std::function<StepGraph()>& build,
                              const std::function<void(const Executor&)>& after) {
  const int64_t batch = int64_t{recipe.micro_batch} * recipe.micro_batches,
                first = samples.first / batch, steps = CeilDivide(samples.count, batch);
  ASSIGN_OR_RETURN(auto executor, session.Launch(recipe.micro_batches, build));
  Trainer trainer(std::move(executor), job.train.source, job.spec().seed(), first, first + steps);
  for (int64_t step = 0; step < steps; ++step) {
    RETURN_IF_ERROR(trainer.Run());
    after(trainer.executor());
  }
  return steps * batch;
}

}  // namespace

// A table's rare rows matter, and rows are cheap, so it is read whole if it can be.
CalibrationSamples SamplesToCalibrateOn(const TrainingJob& job, int64_t wanted) {
  constexpr double kMultiplyAdds = 2e10;
  constexpr int64_t kMostImages = 1024, kMostRows = 1 << 16;
  const pb::Calibration& stated = job.spec().quantization().calibration();
  if (job.calibrates_plainly() && !stated.has_samples()) return NextSamples(job);
  const Dataset::Facts& facts = job.train.set->facts();
  int64_t count = facts.made_up ? kUsualSamples
                                : SamplesWithin(job.model, kMultiplyAdds, kUsualSamples,
                                                facts.pixels() ? kMostImages : kMostRows);
  if (stated.has_samples()) count = stated.samples();
  if (wanted > 0) count = wanted;
  if (job.spec().data().augment().empty()) count = std::min(count, job.train.size());
  return {0, RoundUp(count, job.spec().train().batch())};
}

StepRecipe SmallRecipe(const TrainingJob& job, int micro_batches, int most_micro_batch) {
  constexpr double kMultiplyAdds = 5e7;
  StepRecipe recipe = job.Recipe(/*quantized=*/false);
  recipe.micro_batch =
      static_cast<int>(SamplesWithin(job.model, kMultiplyAdds, 1, most_micro_batch));
  recipe.micro_batches = micro_batches;
  return recipe;
}

absl::StatusOr<int64_t> Observe(Session& session, const TrainingJob& job, const StepRecipe& recipe,
                                CalibrationSamples samples, const EmitObservation& emit,
                                const std::function<void(std::span<const float>)>& see) {
  return RunOn(
      session, job, recipe, samples, [&] { return ObservingStep(recipe, emit); },
      [&](const Executor& executor) {
        see(executor.Output(executor.graph().outputs().back()).values<float>());
      });
}

absl::Status EstimateBatchNorms(Session& session, const TrainingJob& job) {
  std::set<std::string> unset;
  for (const Node& node : job.model.nodes()) {
    if (node.op == "batch_norm") unset.insert(job.model.value(node.inputs[kUpdates]).name);
  }
  ASSIGN_OR_RETURN(const TensorMap counts, session.state().Save([&](const std::string& name) {
    return unset.contains(name);
  }));
  std::erase_if(unset,
                [&](const std::string& name) { return counts.at(name).values<int64_t>()[0] != 0; });
  if (unset.empty()) return absl::OkStatus();
  const CalibrationSamples samples = NextSamples(job);
  if (session.communicator().leads())
    Log("Estimating batch norm's statistics on %s.", Counted(samples.count, "sample"));
  const StepRecipe recipe = job.Recipe(/*quantized=*/false);
  return RunOn(
             session, job, recipe, samples, [&] { return StatisticsStep(recipe, unset); },
             [](const Executor&) {})
      .status();
}

}  // namespace octavo
