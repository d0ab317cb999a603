#include "orchestrator/launch/submit.h"

#include "base/log.h"
#include "orchestrator/job/writer.h"
#include "orchestrator/launch/launcher.h"
#include "orchestrator/run/leader.h"
#include "placement/cluster.h"
#include "placement/this_rank.h"

namespace octavo {
namespace {

// Devices elsewhere are not known, and those here may be busy, so the ranks check those again.
absl::StatusOr<Workload> CheckWithoutDevices(Leader& leader, const pb::JobSpec& job) {
  pb::RankReport anywhere = ReportThisRank(/*threads=*/1);
  anywhere.set_host_memory_bytes(INT64_MAX);
  anywhere.set_host_cores(anywhere.cores_size());
  anywhere.set_bf16(job.train().precision() == pb::Train::BF16 || anywhere.bf16());
  PlacementRules rules = {job.placement()};
  for (pb::Placement::Pin& pin : *rules.job.mutable_pin()) pin.set_value(pb::Placement::Pin::CPU);
  return leader.Check(AssignThreads({anywhere}), rules);
}

bool HasAllResults(const RunFolder& folder, const Workload& workload) {
  const absl::StatusOr<pb::Manifest> last = ReadManifest(folder.final_checkpoint());
  return workload.finished() && last.ok() && Exists(folder.summary()) &&
         JobTree(last->job().export_()) == JobTree(workload.spec().export_());
}

}  // namespace

absl::StatusOr<Submitted> Submit(const TrainRequest& request, bool dry_run) {
  auto leader = std::make_unique<Leader>(request);
  ASSIGN_OR_RETURN(const pb::JobSpec job, leader->ReadJob());
  const RunFolder folder(job.output());
  ASSIGN_OR_RETURN(const Workload workload, CheckWithoutDevices(*leader, job));
  for (const std::string& warning : leader->warnings()) Warn("%s", warning);
  const pb::Launch& launch = job.launch();
  if (!launch.hosts().empty() && launch.launcher() != pb::Launch::LOCAL)
    Warn("launch.hosts is for the local launcher, and has no effect here.");
  const Launcher& launcher = LauncherOf(launch.launcher());
  const absl::StatusOr<std::string> description = launcher.Describe(workload.spec());
  RETURN_IF_ERROR(workload.job.Locate(description.status()));
  Submitted result = {folder.path(), HasAllResults(folder, workload), *description};
  if (dry_run || result.finished) return result;

  RETURN_IF_ERROR(launcher.Rehearse(*description));
  RETURN_IF_ERROR(leader->Freeze(workload));
  RETURN_IF_ERROR(MakeFolders(folder.state()));
  if (request.overwrite) RETURN_IF_ERROR(RemoveFile(folder.launch_log()));
  ASSIGN_OR_RETURN(const auto lock, FileLock::TryAcquire(folder.supervisor_lock()));
  if (lock == nullptr)
    return BadInput("%s has just been submitted by another command.", folder.path().string());
  leader.reset();  // Lets go of the folder.
  result.submission.set_folder(folder.path());
  result.submission.set_launcher(launch.launcher());
  result.submission.set_timeout_seconds(launch.timeout_seconds());
  RETURN_IF_ERROR(launcher.Start(workload.spec(), folder, *lock, result.submission));
  RETURN_IF_ERROR(WriteState(folder.submission(), result.submission));
  return result;
}

}  // namespace octavo
