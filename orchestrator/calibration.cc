#include "orchestrator/calibration.h"

#include "base/log.h"
#include "base/text.h"
#include "quant/units.h"
#include "worker/trainer.h"

namespace octavo {

absl::Status CalibrateRanges(Coordinator& coordinator, const Workload& workload) {
  constexpr int64_t kCalibrationSamples = 256;
  const StepRecipe recipe = workload.Recipe(/*quantized=*/false);
  const int64_t batch = workload.spec().train().batch(),
                steps = CeilDivide(kCalibrationSamples, batch);
  Worker& worker = coordinator.worker();
  const auto is_set = [&](const auto& entry) { return worker.state.Has(entry.second); };
  if (std::ranges::all_of(RangeNames(workload.model), is_set)) return absl::OkStatus();
  const auto run = [&](const char* doing, const std::function<Graph()>& build) -> absl::Status {
    if (worker.world.leads()) Log("%s on %s.", doing, Counted(steps * batch, "sample"));
    ASSIGN_OR_RETURN(auto executor, coordinator.Launch(recipe.micro_batches, build));
    const int64_t first = workload.manifest().progress().step();
    Trainer trainer(std::move(executor), workload.train.source, workload.spec().seed(), first,
                    first + steps);
    for (int64_t step = 0; step < steps; ++step) RETURN_IF_ERROR(trainer.Run());
    return absl::OkStatus();
  };

  ASSIGN_OR_RETURN(TensorMap tensors, worker.state.Save());
  std::set<std::string> unset;
  for (const Node& node : workload.model.nodes()) {
    if (node.op != "batch_norm") continue;
    const std::string& count = workload.model.value(node.inputs.back()).name;
    if (tensors.at(count).values<int64_t>()[0] == 0) unset.insert(count);
  }
  if (!unset.empty()) {
    RETURN_IF_ERROR(
        run("Estimating batch norm's statistics", [&] { return StatisticsStep(recipe, unset); }));
  }
  std::erase_if(tensors, [](const auto& entry) { return !IsRangeName(entry.first); });
  RETURN_IF_ERROR(run("Calibrating ranges", [&] { return CalibrationStep(recipe); }));
  return worker.state.Load(tensors);
}

}  // namespace octavo
