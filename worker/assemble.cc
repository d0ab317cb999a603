#include "worker/assemble.h"

#include <algorithm>

#include "placement/cluster.h"
#include "placement/this_rank.h"
#include "worker/comm/staged_collective.h"

namespace octavo {
namespace {

absl::StatusOr<pb::Cluster> AgreeOnCluster(World& world, const pb::RankReport& own,
                                           const pb::Placement& placement) {
  ASSIGN_OR_RETURN(const std::vector<std::string> gathered, world.Gather(own.SerializeAsString()));
  std::vector<pb::RankReport> reports(gathered.size());
  for (size_t i = 0; i < reports.size(); ++i) OCTAVO_CHECK(reports[i].ParseFromString(gathered[i]));
  absl::StatusOr<pb::Cluster> cluster =
      world.leads() ? AssignDevices(std::move(reports), placement) : pb::Cluster();
  RETURN_IF_ERROR(world.Agree(cluster.status()));
  RETURN_IF_ERROR(BroadcastMessage(world, *cluster));
  return cluster;
}

absl::Status GatherFreeMemory(World& world, const GpuLibrary& library, pb::Cluster& cluster) {
  const absl::StatusOr<int64_t> own = library.FreeBytes();
  RETURN_IF_ERROR(world.Agree(own.status()));
  ASSIGN_OR_RETURN(const std::vector<std::string> all, world.Gather(absl::StrCat(*own)));
  for (int rank = 0; rank < std::ssize(all); ++rank)
    cluster.mutable_gpus(rank)->set_free_bytes(std::stoll(all[rank]));
  return absl::OkStatus();
}

absl::Status Connect(Worker& worker, GpuLibrary& library, bool shares_gpus) {
  World& world = worker.world;
  if (shares_gpus) {
    worker.collective = NewStagedCollective(*worker.gpu, std::move(worker.collective));
    return absl::OkStatus();
  }
  absl::StatusOr<std::string> id = world.leads() ? library.NewCollectiveId() : std::string();
  RETURN_IF_ERROR(world.Agree(id.status()));
  RETURN_IF_ERROR(world.Broadcast(*id));
  // A rank that fails here fails alone: the others are inside NCCL, and cannot hear of it.
  ASSIGN_OR_RETURN(worker.collective,
                   library.NewCollective(*id, world.rank(), world.size(), world.timeout_seconds()));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Assembly> Assemble(World& world, int threads, const pb::Placement& placement) {
  const GpuSurvey survey = placement.device() == pb::Placement::CPU ? GpuSurvey() : SurveyGpus();
  pb::RankReport own = ReportThisRank(threads);
  AddGpus(survey, own);
  ASSIGN_OR_RETURN(pb::Cluster cluster, AgreeOnCluster(world, own, placement));
  absl::StatusOr<std::unique_ptr<Backend>> gpu = nullptr;
  if (OnGpus(cluster)) {
    gpu = survey.library->NewBackend(
        *std::ranges::find(survey.gpus, cluster.gpus(world.rank()).uuid(), &Gpu::uuid));
    RETURN_IF_ERROR(world.Agree(gpu.status()));
  }
  auto worker = std::make_unique<Worker>(world, cluster.threads(world.rank()), *std::move(gpu));
  if (OnGpus(cluster)) {
    if (world.size() > 1) RETURN_IF_ERROR(Connect(*worker, *survey.library, cluster.shares_gpus()));
    RETURN_IF_ERROR(GatherFreeMemory(world, *survey.library, cluster));
  }
  return Assembly{cluster, RulesFor(cluster, placement), std::move(worker)};
}

absl::Status BroadcastMessage(World& world, google::protobuf::Message& message) {
  if (world.size() == 1) return absl::OkStatus();
  std::string bytes = world.leads() ? message.SerializeAsString() : "";
  RETURN_IF_ERROR(world.Broadcast(bytes));
  OCTAVO_CHECK(world.leads() || message.ParseFromString(bytes));
  return absl::OkStatus();
}

}  // namespace octavo
