#include "orchestrator/coordinator.h"

#include "absl/strings/str_cat.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "kernels/plugins.h"
#include "placement/cluster.h"

namespace octavo {

absl::StatusOr<std::unique_ptr<Coordinator>> Coordinator::Create(
    Communicator& communicator, int threads,
    const std::function<absl::StatusOr<pb::JobSpec>()>& read_job) {
  absl::StatusOr<pb::JobSpec> job = communicator.leads() ? read_job() : pb::JobSpec();
  RETURN_IF_ERROR(communicator.Agree(job.status()));
  RETURN_IF_ERROR(BroadcastMessage(communicator, *job));
  communicator.SetTimeout(job->launch().timeout_seconds());

  absl::Status loaded;
  uint64_t digest = Hash(job->SerializeAsString(), Hash(OCTAVO_VERSION));
  for (const std::string& plugin : job->plugins()) {
    loaded.Update(LoadPlugin(plugin));
    digest = Hash(MappedFile::Open(plugin).value_or(MappedFile()).bytes(), digest);
  }
  RETURN_IF_ERROR(communicator.Agree(loaded));
  RETURN_IF_ERROR(communicator.CheckSame(
      absl::StrCat(digest),
      BadInput(
          "octavo or a plug-in is not the same as on rank 0. Install one version on every host.")));

  ASSIGN_OR_RETURN(Assembly assembly, Assemble(communicator, threads, job->placement()));
  for (const std::string& warning : assembly.cluster.warnings()) {
    if (communicator.leads()) Warn("%s", warning);
  }
  return std::make_unique<Coordinator>(std::move(assembly));
}

absl::StatusOr<Workload> Coordinator::ShareWorkload(
    const std::function<absl::StatusOr<Workload>()>& make) {
  absl::StatusOr<Workload> workload = communicator().leads() ? make() : Workload();
  RETURN_IF_ERROR(communicator().Agree(workload.status()));
  RETURN_IF_ERROR(BroadcastMessage(communicator(), workload->manifest()));

  RETURN_IF_ERROR(Share(workload->checkpoint.tensors));
  RETURN_IF_ERROR(BroadcastMessage(communicator(), *workload->indexes));
  if (communicator().leads()) return workload;
  Job job;
  job.spec = workload->manifest().job();
  ASSIGN_OR_RETURN(Workload own,
                   ContinuedWorkload(std::move(job), std::move(workload->checkpoint)));
  own.indexes = workload->indexes;
  return own;
}

std::string Describe(const pb::Cluster& cluster) {
  std::set<std::string> devices;
  for (const pb::RankReport& rank : cluster.ranks()) devices.insert(rank.device());
  if (OnGpus(cluster))
    return Counted(cluster.ranks_size(), "rank") + " on " +
           Listed({devices.begin(), devices.end()});
  return absl::StrFormat("%s with %s in all, on %s", Counted(cluster.ranks_size(), "rank"),
                         Counted(TotalThreads(cluster), "thread"),
                         Listed({devices.begin(), devices.end()}));
}

}  // namespace octavo
