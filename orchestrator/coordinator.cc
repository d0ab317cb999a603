#include "orchestrator/coordinator.h"

#include "base/log.h"
#include "base/text.h"
#include "graph/serialize.h"
#include "placement/cluster.h"
#include "placement/memory_plan.h"

namespace octavo {
namespace {

absl::Status Broadcast(World& world, google::protobuf::Message& message) {
  std::string bytes = message.SerializeAsString();
  RETURN_IF_ERROR(world.Broadcast(bytes));
  OCTAVO_CHECK(message.ParseFromString(bytes));
  return absl::OkStatus();
}

absl::Status Broadcast(World& world, TensorMap& tensors) {
  Graph listing;
  for (const auto& [name, tensor] : tensors) listing.Named(Role::kState, name, tensor.type());
  pb::Graph proto = ToProto(listing);
  RETURN_IF_ERROR(Broadcast(world, proto));
  ASSIGN_OR_RETURN(listing, FromProto(proto));
  for (const Value& value : listing.values()) {
    Tensor& tensor = tensors.try_emplace(value.name, value.type).first->second;
    RETURN_IF_ERROR(world.Broadcast(tensor.data(), value.type.bytes()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Coordinator>> Coordinator::Create(
    World& world, int threads, const std::function<absl::StatusOr<pb::JobSpec>()>& read_job) {
  absl::StatusOr<pb::JobSpec> job = world.leads() ? read_job() : pb::JobSpec();
  RETURN_IF_ERROR(world.Agree(job.status()));
  RETURN_IF_ERROR(Broadcast(world, *job));
  world.SetTimeout(job->launch().timeout_seconds());

  ASSIGN_OR_RETURN(const auto gathered, world.Gather(ReportThisRank(threads).SerializeAsString()));
  std::vector<pb::RankReport> reports(gathered.size());
  for (size_t i = 0; i < reports.size(); ++i) OCTAVO_CHECK(reports[i].ParseFromString(gathered[i]));
  pb::Cluster cluster = AssignThreads(reports);
  for (const std::string& warning : cluster.warnings()) Warn("%s", warning);
  RETURN_IF_ERROR(Broadcast(world, cluster));
  return std::unique_ptr<Coordinator>(new Coordinator(world, std::move(cluster)));
}

absl::StatusOr<Workload> Coordinator::Share(const std::function<absl::StatusOr<Workload>()>& make) {
  absl::StatusOr<Workload> workload = world().leads() ? make() : Workload();
  RETURN_IF_ERROR(world().Agree(workload.status()));
  RETURN_IF_ERROR(Broadcast(world(), workload->manifest()));

  RETURN_IF_ERROR(Broadcast(world(), workload->checkpoint.tensors));
  if (world().leads()) return workload;
  Job job;
  job.spec = workload->manifest().job();
  return ContinuedWorkload(std::move(job), std::move(workload->checkpoint));
}

absl::StatusOr<std::unique_ptr<Executor>> Coordinator::Launch(int micro_batches,
                                                              const std::function<Graph()>& build) {
  pb::Plan plan;
  if (world().leads()) {
    plan = PlanMemory(build());
    ShareOut(cluster_, micro_batches, plan);
  }
  RETURN_IF_ERROR(Broadcast(world(), plan));
  absl::StatusOr<std::unique_ptr<Executor>> executor = Executor::Create(plan, worker_);
  RETURN_IF_ERROR(world().Agree(executor.status()));
  return executor;
}

absl::StatusOr<std::unique_ptr<Executor>> Coordinator::LaunchInference(const Workload& workload,
                                                                       const Source& source) {
  constexpr int64_t kMicroBatchesPerThread = 8;
  StepRecipe recipe = workload.Recipe(workload.manifest().quantized());
  recipe.samples = source.facts().sample.dtype;
  recipe.micro_batches = static_cast<int>(std::min(kMicroBatchesPerThread * TotalThreads(cluster_),
                                                   CeilDivide(source.size(), recipe.micro_batch)));
  return Launch(recipe.micro_batches, [&] { return InferenceStep(recipe); });
}

std::string Describe(const pb::Cluster& cluster) {
  std::set<std::string> devices;
  for (const pb::RankReport& rank : cluster.ranks()) devices.insert(rank.device());
  return absl::StrFormat("%s with %s in all, on %s", Counted(cluster.ranks_size(), "rank"),
                         Counted(TotalThreads(cluster), "thread"),
                         Listed({devices.begin(), devices.end()}));
}

}  // namespace octavo
