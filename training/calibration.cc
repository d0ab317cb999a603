#include "training/calibration.h"

#include "base/log.h"
#include "base/text.h"
#include "graph/ops/op.h"
#include "quant/algorithms/calibration.h"
#include "quant/quantized_model.h"
#include "training/trainer.h"

namespace octavo {

namespace {

// Runs a step on the samples that training would read next, and calls `after` after each batch.
absl::Status Observe(Session& session, const TrainingJob& job, const char* doing,
                     const std::function<StepGraph(const StepRecipe&)>& build,
                     const std::function<void(const Executor&)>& after = nullptr) {
  constexpr int64_t kCalibrationSamples = 256;
  const StepRecipe recipe = job.Recipe(/*quantized=*/false);
  const int64_t batch = job.spec().train().batch(), steps = CeilDivide(kCalibrationSamples, batch),
                first = job.manifest().progress().step();
  if (session.communicator().leads()) Log("%s on %s.", doing, Counted(steps * batch, "sample"));
  ASSIGN_OR_RETURN(auto executor,
                   session.Launch(recipe.micro_batches, [&] { return build(recipe); }));
  Trainer trainer(std::move(executor), job.train.source, job.spec().seed(), first, first + steps);
  for (int64_t step = 0; step < steps; ++step) {
    RETURN_IF_ERROR(trainer.Run());
    if (after) after(trainer.executor());
  }
  return absl::OkStatus();
}

absl::Status EstimateStatistics(Session& session, const TrainingJob& job) {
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
  return Observe(session, job, "Estimating batch norm's statistics",
                 [&](const StepRecipe& recipe) { return StatisticsStep(recipe, unset); });
}

// Cuts these ranges down from their min and max, as each one's calibration says.
absl::Status NarrowRanges(Session& session, const TrainingJob& job,
                          const std::set<std::string>& names) {
  std::vector<double> counts(names.size() * kHistogramBins);
  RETURN_IF_ERROR(Observe(
      session, job, "Taking histograms",
      [&](const StepRecipe& recipe) { return HistogramStep(recipe, names); },
      [&](const Executor& executor) {
        std::ranges::transform(counts,
                               executor.Output(executor.graph().outputs().back()).values<float>(),
                               counts.begin(), std::plus());
      }));
  State& state = session.state();
  ASSIGN_OR_RETURN(TensorMap ranges,
                   state.Save([&](const std::string& name) { return names.contains(name); }));
  std::span<const double> rest = counts;
  for (auto& [name, tensor] : ranges) {
    Interval& range = tensor.values<Interval>()[0];
    range = Narrowed(range, rest.first(kHistogramBins),
                     job.quantized_model.ranges().at(name).settings.calibration(), job.target());
    rest = rest.subspan(kHistogramBins);
  }
  return state.Load(ranges);
}

}  // namespace

absl::Status CalibrateRanges(Session& session, const TrainingJob& job) {
  State& state = session.state();
  ASSIGN_OR_RETURN(const TensorMap kept, state.Save(IsRangeName));
  bool missing = false;
  std::set<std::string> clipped;
  for (const auto& [name, range] : job.quantized_model.ranges()) {
    if (kept.contains(name)) continue;
    missing = true;
    if (Clips(range.settings.calibration())) clipped.insert(name);
  }
  if (!missing) return absl::OkStatus();
  RETURN_IF_ERROR(EstimateStatistics(session, job));
  RETURN_IF_ERROR(Observe(session, job, "Calibrating ranges", CalibrationStep));
  if (!clipped.empty()) RETURN_IF_ERROR(NarrowRanges(session, job, clipped));
  return state.Load(kept);
}

}  // namespace octavo
