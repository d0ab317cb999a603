#include "absl/strings/ascii.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "orchestrator/coordinator.h"
#include "orchestrator/inputs.h"
#include "orchestrator/preflight.h"
#include "placement/cluster.h"

namespace octavo {
namespace {

// So many ranks like this one. More than it has cores are taken to be on a host each.
pb::Cluster Imagined(int ranks, int threads) {
  std::vector<pb::RankReport> reports(ranks, ReportThisRank(threads));

  for (int i = 1; ranks > reports[0].cores_size() && i < ranks; ++i)
    reports[i].set_host(absl::StrCat("host ", i));
  return AssignThreads(reports);
}

}  // namespace

absl::StatusOr<Report> PlanCommand(const Flags& flags) {
  ASSIGN_OR_RETURN(JobInput input, ReadJobInput(flags.path, flags.changes, ""));
  std::optional<FoundCheckpoint> from;
  if (input.checkpoint) from = {input.file, *std::move(input.checkpoint)};
  ASSIGN_OR_RETURN(Workload w, BeginWorkload(std::move(input), std::move(from)));
  const pb::Cluster cluster = Imagined(flags.ranks, flags.threads);
  ASSIGN_OR_RETURN(const Preflight preflight, RunPreflight(w, cluster));
  for (const std::string& warning : preflight.warnings) Warn("%s", warning);

  Report report = DescribeModel(w.model);
  const int64_t validation = w.validation != nullptr ? w.validation->size() : 0;
  const std::string precision =
      absl::AsciiStrToLower(pb::Train::Precision_Name(w.manifest().precision()));
  report.json.update({{"name", w.spec().name()},
                      {"target", w.spec().target()},
                      {"classes", w.manifest().classes()},
                      {"train_samples", w.train->size()},
                      {"validation_samples", validation},
                      {"batch", w.spec().train().batch()},
                      {"micro_batch", w.manifest().micro_batch()},
                      {"precision", precision},
                      {"ranks", flags.ranks},
                      {"threads", cluster.threads()},
                      {"memory_bytes", preflight.memory_bytes},
                      {"warnings", preflight.warnings}});
  std::vector<std::string> stages;
  for (const pb::Stage& stage : w.spec().train().stages()) {
    report.json["stages"].push_back(
        {{"mode", ModeName(stage.mode())}, {"steps", w.StepsOf(stage)}});
    stages.push_back(ModeName(stage.mode()) + " for " + Counted(w.StepsOf(stage), "step"));
  }
  report.text +=
      "\n" +
      Table({{"data", absl::StrFormat("%s to train on, %s to score, %s",
                                      Counted(w.train->size(), "sample"), WithCommas(validation),
                                      Counted(w.manifest().classes_size(), "class"))},
             {"stages", Listed(stages, "and then") + ", for " + w.spec().target()},
             {"step", absl::StrFormat("%s of %d, in %s",
                                      Counted(w.Recipe(false).micro_batches, "micro-batch"),
                                      w.manifest().micro_batch(), precision)},
             {"devices", Describe(cluster) + (flags.ranks > cluster.ranks(0).cores_size()
                                                  ? ", with a host like this one for each rank"
                                                  : "")},
             {"placement", "every op on the CPU, the only device that this build supports"},
             {"memory", ByteSize(preflight.memory_bytes) +
                            " a rank, beside the data set and the libraries"}});
  return report;
}

}  // namespace octavo
