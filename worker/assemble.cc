#include "worker/assemble.h"

#include <algorithm>

#include "placement/cluster.h"
#include "placement/this_rank.h"
#include "worker/comm/staged_collective.h"

namespace octavo {
namespace {

absl::StatusOr<pb::Cluster> AgreeOnCluster(Communicator& communicator, const pb::RankReport& own,
                                           const pb::Placement& placement) {
  ASSIGN_OR_RETURN(const std::vector<std::string> gathered,
                   communicator.Gather(own.SerializeAsString()));
  std::vector<pb::RankReport> reports(gathered.size());
  for (size_t i = 0; i < reports.size(); ++i) OCTAVO_CHECK(reports[i].ParseFromString(gathered[i]));
  absl::StatusOr<pb::Cluster> cluster =
      communicator.leads() ? AssignDevices(std::move(reports), placement) : pb::Cluster();
  RETURN_IF_ERROR(communicator.Agree(cluster.status()));
  RETURN_IF_ERROR(BroadcastMessage(communicator, *cluster));
  return cluster;
}

absl::Status GatherFreeMemory(Communicator& communicator, const GpuLibrary& library,
                              pb::Cluster& cluster) {
  const absl::StatusOr<int64_t> own = library.FreeBytes();
  RETURN_IF_ERROR(communicator.Agree(own.status()));
  ASSIGN_OR_RETURN(const std::vector<std::string> all, communicator.Gather(absl::StrCat(*own)));
  for (int rank = 0; rank < std::ssize(all); ++rank)
    cluster.mutable_gpus(rank)->set_free_bytes(std::stoll(all[rank]));
  return absl::OkStatus();
}

absl::Status Connect(Worker& worker, GpuLibrary& library, bool shares_gpus) {
  Communicator& communicator = worker.communicator;
  if (shares_gpus) {
    worker.collective = NewStagedCollective(*worker.gpu, std::move(worker.collective));
    return absl::OkStatus();
  }
  absl::StatusOr<std::string> id = communicator.leads() ? library.NewCollectiveId() : std::string();
  RETURN_IF_ERROR(communicator.Agree(id.status()));
  RETURN_IF_ERROR(communicator.Broadcast(*id));
  // A rank that fails here fails alone: the others are inside NCCL, and cannot hear of it.
  ASSIGN_OR_RETURN(worker.collective,
                   library.NewCollective(*id, communicator.rank(), communicator.size(),
                                         communicator.timeout_seconds()));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Assembly> Assemble(Communicator& communicator, int threads,
                                  const pb::Placement& placement) {
  const GpuSurvey survey = placement.device() == pb::Placement::CPU ? GpuSurvey() : SurveyGpus();
  pb::RankReport own = ReportThisRank(threads);
  AddGpus(survey, own);
  ASSIGN_OR_RETURN(pb::Cluster cluster, AgreeOnCluster(communicator, own, placement));
  absl::StatusOr<std::unique_ptr<Backend>> gpu = nullptr;
  if (OnGpus(cluster)) {
    gpu = survey.library->NewBackend(
        *std::ranges::find(survey.gpus, cluster.gpus(communicator.rank()).uuid(), &Gpu::uuid));
    RETURN_IF_ERROR(communicator.Agree(gpu.status()));
  }
  auto worker =
      std::make_unique<Worker>(communicator, cluster.threads(communicator.rank()), *std::move(gpu));
  if (OnGpus(cluster)) {
    if (communicator.size() > 1)
      RETURN_IF_ERROR(Connect(*worker, *survey.library, cluster.shares_gpus()));
    RETURN_IF_ERROR(GatherFreeMemory(communicator, *survey.library, cluster));
  }
  return Assembly{cluster, RulesFor(cluster, placement), std::move(worker)};
}

absl::Status BroadcastMessage(Communicator& communicator, google::protobuf::Message& message) {
  if (communicator.size() == 1) return absl::OkStatus();
  std::string bytes = communicator.leads() ? message.SerializeAsString() : "";
  RETURN_IF_ERROR(communicator.Broadcast(bytes));
  OCTAVO_CHECK(communicator.leads() || message.ParseFromString(bytes));
  return absl::OkStatus();
}

}  // namespace octavo
