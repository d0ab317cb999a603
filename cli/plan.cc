#include "absl/strings/ascii.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "formats/export.h"
#include "formats/scores.h"
#include "models/model.h"
#include "orchestrator/coordinator.h"
#include "orchestrator/inputs.h"
#include "orchestrator/preflight/loader_needs.h"
#include "orchestrator/preflight/preflight.h"
#include "placement/cluster.h"
#include "placement/gpu/step_cost.h"

namespace octavo {
namespace {

// The layers that share a device and a reason, a line each.
std::vector<std::vector<std::string>> PlacementRows(const std::vector<LayerPlace>& places) {
  std::map<std::string, std::vector<std::string>> groups;
  for (const LayerPlace& place : places)
    groups[(place.on_gpu ? "GPU, as " : "CPU, as ") + place.reason].push_back(place.layer);
  std::vector<std::vector<std::string>> rows;
  rows.reserve(groups.size());
  for (const auto& [where, layers] : groups) {
    rows.push_back({rows.empty() ? "placement" : "",
                    (groups.size() == 1 ? "every layer" : Listed(layers)) + ": " + where});
  }
  return rows;
}

std::optional<int> LastStageWithSteps(const Workload& w) {
  const auto& stages = w.spec().train().stages();
  for (int i = stages.size() - 1; i >= w.manifest().progress().finished_size(); --i) {
    if (w.StepsOf(stages[i]) > 0) return i;
  }
  return std::nullopt;
}

// For one GPU, which takes so many samples of a step.
std::string PlanPace(const Workload& w, const GpuCost& cost, int64_t samples,
                     const std::string& card, Json& json) {
  const double seconds = PlannedSeconds(cost, samples * Total(Layers(w.model)).multiply_adds, card),
               pace = static_cast<double>(samples) / seconds,
               to_load = SecondsToLoad(*w.train.source);
  const auto cores = static_cast<int64_t>(std::ceil(pace * to_load));
  json.update({{"step_seconds", seconds}, {"loader_cores", cores}});
  return absl::StrFormat(
      "about %s samples a second on each, by its data sheet. A core like this one loads %s that "
      "are in no cache, so each GPU needs %s for the loader",
      WithCommas(std::llround(pace)), WithCommas(std::llround(1 / to_load)),
      Counted(cores, "core"));
}

}  // namespace

absl::StatusOr<Report> PlanCommand(const Flags& flags) {
  ASSIGN_OR_RETURN(JobInput input, ReadJobInput(flags.path, flags.changes, ""));
  std::optional<FoundCheckpoint> from;
  if (input.checkpoint) from = {input.file, *std::move(input.checkpoint)};
  ASSIGN_OR_RETURN(Workload w, BeginWorkload(std::move(input), std::move(from)));
  pb::Placement placement = w.spec().placement();
  if (!flags.assumed_gpu.empty()) placement.set_device(pb::Placement::GPU);
  const GpuSurvey survey = !flags.assumed_gpu.empty() ? AssumedGpus(flags.assumed_gpu, flags.ranks)
                           : placement.device() == pb::Placement::CPU ? GpuSurvey()
                                                                      : SurveyGpus();
  const absl::StatusOr<pb::Cluster> imagined =
      ImaginedCluster(flags.ranks, flags.threads, survey, placement);
  RETURN_IF_ERROR(w.job.Locate(imagined.status()));
  const pb::Cluster& cluster = *imagined;
  const PlacementRules rules = RulesOfRun(w, RulesFor(cluster, placement));
  ASSIGN_OR_RETURN(Preflight preflight, RunPreflight(w, cluster, rules));
  preflight.warnings.insert(preflight.warnings.begin(), cluster.warnings().begin(),
                            cluster.warnings().end());
  const int64_t free =
      OnGpus(cluster) ? cluster.gpus(0).free_bytes() : cluster.ranks(0).host_memory_bytes();
  for (const std::string& warning : preflight.warnings) Warn("%s", warning);

  Report report = DescribeModel(w);
  const int64_t validation = w.validation.size();
  const std::string precision =
      absl::AsciiStrToLower(pb::Train::Precision_Name(w.manifest().precision()));
  report.json.update({{"name", w.spec().name()},
                      {"target", w.spec().target()},
                      {"classes", w.manifest().classes()},
                      {"train_samples", w.train.size()},
                      {"validation_samples", validation},
                      {"batch", w.spec().train().batch()},
                      {"micro_batch", w.manifest().micro_batch()},
                      {"precision", precision},
                      {"int8_gradients", w.manifest().int8_gradients()},
                      {"ranks", flags.ranks},
                      {"threads", cluster.threads()},
                      {"memory_bytes", preflight.needs.memory_bytes},
                      {"memory_free_bytes", free},
                      {"device", OnGpus(cluster) ? "gpu" : "cpu"},
                      {"warnings", preflight.warnings}});
  std::vector<std::string> stages;
  for (const pb::Stage& stage : w.spec().train().stages()) {
    report.json["stages"].push_back(
        {{"mode", ModeName(stage.mode())}, {"steps", w.StepsOf(stage)}});
    stages.push_back(ModeName(stage.mode()) + " for " + Counted(w.StepsOf(stage), "step"));
  }
  for (const LayerPlace& place : preflight.places) {
    report.json["placement"].push_back({{"layer", place.layer},
                                        {"device", place.on_gpu ? "gpu" : "cpu"},
                                        {"reason", place.reason}});
  }
  const bool several_hosts = cluster.ranks().rbegin()->host() != cluster.ranks(0).host();
  std::vector<std::vector<std::string>> rows = {
      {"data", absl::StrFormat("%s to train on, %s to score, %s", Counted(w.train.size(), "sample"),
                               WithCommas(validation),
                               w.manifest().classes().empty()
                                   ? "each with a value"
                                   : Counted(w.manifest().classes_size(), "class"))},
      {"stages", Listed(stages, "and then") + ", for " + w.spec().target()},
      {"step",
       absl::StrFormat("%s of %d, in %s%s", Counted(w.Recipe(false).micro_batches, "micro-batch"),
                       w.manifest().micro_batch(), precision,
                       w.manifest().int8_gradients() ? ", and in QAT with 8-bit gradients" : "")},
      {"devices", Describe(cluster) + (!flags.assumed_gpu.empty() ? ", as assumed"
                                       : several_hosts            ? ", on hosts like this one"
                                                                  : "")},
      {"memory",
       absl::StrFormat("%s a rank, of the %s that the %s", ByteSize(preflight.needs.memory_bytes),
                       ByteSize(free), OnGpus(cluster) ? "GPU has free" : "host has")}};
  if (w.Quantizes() && w.target().is_micro() && CheckExportable(w.model, w.spec()).ok()) {
    ASSIGN_OR_RETURN(const Footprint footprint,
                     PlannedFootprint(w.checkpoint, w.model, w.quantized_model));
    report.json.update({{"flash_bytes", footprint.flash_bytes},
                        {"arena_bytes", footprint.arena_bytes},
                        {"arena_to_reserve", footprint.arena_to_reserve}});
    rows.push_back({"export", footprint.Text()});
  }
  std::string passes;
  if (const std::optional<int> stage = LastStageWithSteps(w);
      stage && (OnGpus(cluster) || flags.print_passes)) {
    const PassPrinter printer(passes);
    const StepRecipe recipe = w.StageRecipe(*stage);
    const pb::Plan plan = MakePlan(TrainingStep(recipe, PrecisionOf(w.manifest())),
                                   recipe.micro_batches, cluster, rules);
    if (OnGpus(cluster)) {
      ASSIGN_OR_RETURN(const GpuCost cost, StepCost(plan));
      report.json.update({{"launches_per_step", cost.launches}, {"bytes_per_step", cost.bytes}});
      rows.push_back(
          {"GPU work",
           absl::StrFormat(
               "%s launches that read and write %s on a rank, in a step of stage %d (%s)",
               WithCommas(cost.launches), ByteSize(cost.bytes), *stage,
               ModeName(w.spec().train().stages(*stage).mode()))});
      if (!flags.assumed_gpu.empty())
        rows.push_back(
            {"GPU pace", PlanPace(w, cost, int64_t{plan.shares(0).count()} * recipe.micro_batch,
                                  flags.assumed_gpu, report.json)});
    }
  }
  std::ranges::move(PlacementRows(preflight.places), std::back_inserter(rows));
  report.json["notes"] = preflight.notes;
  report.text += "\n" + Table(rows) + AsLines(preflight.notes);
  if (flags.print_passes) {
    report.json["passes"] = passes;
    report.text += "\n" + passes;
  }
  return report;
}

}  // namespace octavo
