#include "orchestrator/calibration.h"

#include "base/log.h"
#include "base/text.h"
#include "graph/ops/op.h"
#include "quant/algorithms/calibration.h"
#include "quant/units.h"
#include "training/trainer.h"

namespace octavo {

namespace {

// Runs a step on the samples that training would read next, and calls `after` after each batch.
absl::Status Observe(Coordinator& coordinator, const Workload& w, const char* doing,
                     const std::function<Graph(const StepRecipe&)>& build,
                     const std::function<void(const Executor&)>& after = nullptr) {
  constexpr int64_t kCalibrationSamples = 256;
  const StepRecipe recipe = w.Recipe(/*quantized=*/false);
  const int64_t batch = w.spec().train().batch(), steps = CeilDivide(kCalibrationSamples, batch),
                first = w.manifest().progress().step();
  if (coordinator.world().leads()) Log("%s on %s.", doing, Counted(steps * batch, "sample"));
  ASSIGN_OR_RETURN(auto executor,
                   coordinator.Launch(recipe.micro_batches, [&] { return build(recipe); }));
  Trainer trainer(std::move(executor), w.train.source, w.spec().seed(), first, first + steps);
  for (int64_t step = 0; step < steps; ++step) {
    RETURN_IF_ERROR(trainer.Run());
    if (after) after(trainer.executor());
  }
  return absl::OkStatus();
}

absl::Status EstimateStatistics(Coordinator& coordinator, const Workload& w) {
  std::set<std::string> unset;
  for (const Node& node : w.model.nodes()) {
    if (node.op == "batch_norm") unset.insert(w.model.value(node.inputs[kUpdates]).name);
  }
  ASSIGN_OR_RETURN(const TensorMap counts,
                   coordinator.worker().state.Save(
                       [&](const std::string& name) { return unset.contains(name); }));
  std::erase_if(unset,
                [&](const std::string& name) { return counts.at(name).values<int64_t>()[0] != 0; });
  if (unset.empty()) return absl::OkStatus();
  return Observe(coordinator, w, "Estimating batch norm's statistics",
                 [&](const StepRecipe& recipe) { return StatisticsStep(recipe, unset); });
}

// Cuts these ranges down from their extremes, as each one's calibration says.
absl::Status NarrowRanges(Coordinator& coordinator, const Workload& w,
                          const std::set<std::string>& names) {
  std::vector<double> counts(names.size() * kHistogramBins);
  RETURN_IF_ERROR(Observe(
      coordinator, w, "Taking histograms",
      [&](const StepRecipe& recipe) { return HistogramStep(recipe, names); },
      [&](const Executor& executor) {
        std::ranges::transform(counts,
                               executor.Output(executor.graph().outputs().back()).values<float>(),
                               counts.begin(), std::plus());
      }));
  State& state = coordinator.worker().state;
  ASSIGN_OR_RETURN(TensorMap ranges,
                   state.Save([&](const std::string& name) { return names.contains(name); }));
  const auto settings = RangeSettings(w.model, w.scheme());
  std::span<const double> rest = counts;
  for (auto& [name, tensor] : ranges) {
    Interval& range = tensor.values<Interval>()[0];
    range = Narrowed(range, rest.first(kHistogramBins), settings.at(name).calibration(), w.target);
    rest = rest.subspan(kHistogramBins);
  }
  return state.Load(ranges);
}

}  // namespace

absl::Status CalibrateRanges(Coordinator& coordinator, const Workload& w) {
  State& state = coordinator.worker().state;
  ASSIGN_OR_RETURN(const TensorMap kept, state.Save(IsRangeName));
  bool missing = false;
  std::set<std::string> clipped;
  for (const auto& [name, settings] : RangeSettings(w.model, w.scheme())) {
    if (kept.contains(name)) continue;
    missing = true;
    if (Clips(settings.calibration())) clipped.insert(name);
  }
  if (!missing) return absl::OkStatus();
  RETURN_IF_ERROR(EstimateStatistics(coordinator, w));
  RETURN_IF_ERROR(Observe(coordinator, w, "Calibrating ranges", CalibrationStep));
  if (!clipped.empty()) RETURN_IF_ERROR(NarrowRanges(coordinator, w, clipped));
  return state.Load(kept);
}

}  // namespace octavo
