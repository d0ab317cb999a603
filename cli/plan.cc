#include "absl/strings/ascii.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "formats/scores.h"
#include "orchestrator/coordinator.h"
#include "orchestrator/inputs.h"
#include "orchestrator/preflight.h"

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

}  // namespace

absl::StatusOr<Report> PlanCommand(const Flags& flags) {
  ASSIGN_OR_RETURN(JobInput input, ReadJobInput(flags.path, flags.changes, ""));
  std::optional<FoundCheckpoint> from;
  if (input.checkpoint) from = {input.file, *std::move(input.checkpoint)};
  ASSIGN_OR_RETURN(Workload w, BeginWorkload(std::move(input), std::move(from)));
  const pb::Placement& placement = w.spec().placement();
  const GpuSurvey survey = placement.device() == pb::Placement::CPU ? GpuSurvey() : SurveyGpus();
  const absl::StatusOr<pb::Cluster> imagined =
      ImaginedCluster(flags.ranks, flags.threads, survey, placement);
  RETURN_IF_ERROR(w.job.Locate(imagined.status()));
  const pb::Cluster& cluster = *imagined;
  ASSIGN_OR_RETURN(Preflight preflight,
                   RunPreflight(w, cluster, RulesFor(cluster, survey.library, placement)));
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
       absl::StrFormat("%s of %d, in %s", Counted(w.Recipe(false).micro_batches, "micro-batch"),
                       w.manifest().micro_batch(), precision)},
      {"devices", Describe(cluster) + (several_hosts ? ", on hosts like this one" : "")},
      {"memory",
       absl::StrFormat("%s a rank, of the %s that the %s", ByteSize(preflight.needs.memory_bytes),
                       ByteSize(free), OnGpus(cluster) ? "GPU has free" : "host has")}};
  std::ranges::move(PlacementRows(preflight.places), std::back_inserter(rows));
  report.json["notes"] = preflight.notes;
  report.text += "\n" + Table(rows) + AsLines(preflight.notes);
  return report;
}

}  // namespace octavo
