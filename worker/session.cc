#include "worker/session.h"

#include "base/log.h"
#include "graph/ir/serialize.h"
#include "placement/cluster.h"

namespace octavo {

absl::Status Session::Share(TensorMap& tensors) {
  StepGraph listing;
  for (const auto& [name, tensor] : tensors) listing.Named(Role::kState, name, tensor.type());
  pb::Graph proto = ToProto(listing);
  RETURN_IF_ERROR(BroadcastMessage(communicator(), proto));
  if (!communicator().leads()) RETURN_IF_ERROR(ReadGraph(proto, listing = StepGraph()));
  for (const Value& value : listing.values()) {
    Tensor& tensor = tensors.try_emplace(value.name, value.type).first->second;
    RETURN_IF_ERROR(communicator().Broadcast(tensor.data(), value.type.bytes()));
  }
  return absl::OkStatus();
}

void Session::AvoidTunedKernels() {
  tuned_kernels_failed_ = true;
  assembly_.rules.tuned_kernels = false;
}

absl::StatusOr<std::string> Session::AgreeOnFailedCheck(const absl::Status& own) {
  ASSIGN_OR_RETURN(const std::vector<std::string> all,
                   communicator().Gather(absl::IsDataLoss(own) ? std::string(own.message()) : ""));
  std::string first;
  for (int rank = 0; rank < std::ssize(all) && first.empty(); ++rank) {
    if (all[rank].empty()) continue;
    first = absl::StrFormat("on rank %d on %s: %s", rank, cluster().ranks(rank).host(), all[rank]);
  }
  RETURN_IF_ERROR(communicator().Broadcast(first));
  return first;
}

absl::StatusOr<std::unique_ptr<Executor>> Session::Launch(int micro_batches,
                                                          const std::function<StepGraph()>& build) {
  pb::Plan plan;
  if (communicator().leads()) {
    plan = MakePlan(build(), micro_batches, cluster(), rules());
  }
  RETURN_IF_ERROR(BroadcastMessage(communicator(), plan));
  absl::StatusOr<std::unique_ptr<Executor>> executor = Executor::Create(plan, worker());
  if (rules().tuned_kernels) {
    ASSIGN_OR_RETURN(const std::string failure, AgreeOnFailedCheck(executor.status()));
    if (!failure.empty()) {
      if (communicator().leads()) {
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
  RETURN_IF_ERROR(communicator().Agree(executor.status()));
  return executor;
}

}  // namespace octavo
