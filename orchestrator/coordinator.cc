#include "orchestrator/coordinator.h"

#include "absl/strings/str_cat.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "graph/ir/serialize.h"
#include "kernels/plugins.h"
#include "placement/cluster.h"

namespace octavo {

absl::StatusOr<std::unique_ptr<Coordinator>> Coordinator::Create(
    World& world, int threads, const std::function<absl::StatusOr<pb::JobSpec>()>& read_job) {
  absl::StatusOr<pb::JobSpec> job = world.leads() ? read_job() : pb::JobSpec();
  RETURN_IF_ERROR(world.Agree(job.status()));
  RETURN_IF_ERROR(BroadcastMessage(world, *job));
  world.SetTimeout(job->launch().timeout_seconds());

  absl::Status loaded;
  uint64_t digest = Hash(job->SerializeAsString(), Hash(OCTAVO_VERSION));
  for (const std::string& plugin : job->plugins()) {
    loaded.Update(LoadPlugin(plugin));
    digest = Hash(MappedFile::Open(plugin).value_or(MappedFile()).bytes(), digest);
  }
  RETURN_IF_ERROR(world.Agree(loaded));
  RETURN_IF_ERROR(world.CheckSame(
      absl::StrCat(digest),
      BadInput(
          "octavo or a plug-in is not the same as on rank 0. Install one version on every host.")));

  ASSIGN_OR_RETURN(Assembly assembly, Assemble(world, threads, job->placement()));
  for (const std::string& warning : assembly.cluster.warnings()) {
    if (world.leads()) Warn("%s", warning);
  }
  return std::unique_ptr<Coordinator>(new Coordinator(std::move(assembly)));
}

absl::Status Coordinator::Share(TensorMap& tensors) {
  Graph listing;
  for (const auto& [name, tensor] : tensors) listing.Named(Role::kState, name, tensor.type());
  pb::Graph proto = ToProto(listing);
  RETURN_IF_ERROR(BroadcastMessage(world(), proto));
  ASSIGN_OR_RETURN(listing, FromProto(proto));
  for (const Value& value : listing.values()) {
    Tensor& tensor = tensors.try_emplace(value.name, value.type).first->second;
    RETURN_IF_ERROR(world().Broadcast(tensor.data(), value.type.bytes()));
  }
  return absl::OkStatus();
}

absl::StatusOr<Workload> Coordinator::Share(const std::function<absl::StatusOr<Workload>()>& make) {
  absl::StatusOr<Workload> workload = world().leads() ? make() : Workload();
  RETURN_IF_ERROR(world().Agree(workload.status()));
  RETURN_IF_ERROR(BroadcastMessage(world(), workload->manifest()));

  RETURN_IF_ERROR(Share(workload->checkpoint.tensors));
  RETURN_IF_ERROR(BroadcastMessage(world(), *workload->indexes));
  if (world().leads()) return workload;
  Job job;
  job.spec = workload->manifest().job();
  ASSIGN_OR_RETURN(Workload own,
                   ContinuedWorkload(std::move(job), std::move(workload->checkpoint)));
  own.indexes = workload->indexes;
  return own;
}

void Coordinator::AvoidTunedKernels() {
  tuned_kernels_failed_ = true;
  assembly_.rules.tuned_kernels = false;
}

absl::StatusOr<std::string> Coordinator::AgreeOnFailedCheck(const absl::Status& own) {
  ASSIGN_OR_RETURN(const std::vector<std::string> all,
                   world().Gather(absl::IsDataLoss(own) ? std::string(own.message()) : ""));
  std::string first;
  for (int rank = 0; rank < std::ssize(all) && first.empty(); ++rank) {
    if (all[rank].empty()) continue;
    first = absl::StrFormat("on rank %d on %s: %s", rank, cluster().ranks(rank).host(), all[rank]);
  }
  RETURN_IF_ERROR(world().Broadcast(first));
  return first;
}

absl::StatusOr<std::unique_ptr<Executor>> Coordinator::Launch(int micro_batches,
                                                              const std::function<Graph()>& build) {
  pb::Plan plan;
  if (world().leads()) {
    plan = MakePlan(build(), micro_batches, cluster(), rules());
  }
  RETURN_IF_ERROR(BroadcastMessage(world(), plan));
  absl::StatusOr<std::unique_ptr<Executor>> executor = Executor::Create(plan, worker());
  if (rules().tuned_kernels) {
    ASSIGN_OR_RETURN(const std::string failure, AgreeOnFailedCheck(executor.status()));
    if (!failure.empty()) {
      if (world().leads()) {
        Warn(
            "A tuned GPU kernel failed its check %s. All ranks go on without tuned kernels, which "
            "is as exact but slower. Run octavo doctor there, and please report it.",
            failure);
      }
      AvoidTunedKernels();
      executor = nullptr;
      return Launch(micro_batches, build);
    }
  }
  RETURN_IF_ERROR(world().Agree(executor.status()));
  return executor;
}

absl::StatusOr<std::unique_ptr<Executor>> Coordinator::LaunchInference(const Workload& workload,
                                                                       const Source& source) {
  constexpr int64_t kMicroBatchesPerThread = 8;
  StepRecipe recipe = workload.Recipe(workload.manifest().quantized());
  recipe.samples = source.facts().sample;
  recipe.micro_batches = static_cast<int>(std::min(
      kMicroBatchesPerThread * (OnGpus(cluster()) ? world().size() : TotalThreads(cluster())),
      CeilDivide(source.size(), recipe.micro_batch)));
  return Launch(recipe.micro_batches, [&] { return InferenceStep(recipe); });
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
