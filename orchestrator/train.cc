#include "orchestrator/train.h"

#include "orchestrator/coordinator.h"
#include "orchestrator/datasets.h"
#include "orchestrator/run/leader.h"

namespace octavo {
namespace {

absl::Status OpenSameData(Workload& workload) {
  RETURN_IF_ERROR(OpenTrainingData(workload));
  if (workload.train.Fingerprint() != workload.manifest().data_fingerprint()) {
    return BadInput(
        "data.train is not the same here as on rank 0. Copy it to every host, or use a shared "
        "folder.");
  }
  RETURN_IF_ERROR(OpenValidationData(workload));
  return OpenProbe(workload);
}

}  // namespace

absl::StatusOr<TrainResult> Train(const TrainRequest& request, Communicator& communicator) {
  Leader leader(request);
  ASSIGN_OR_RETURN(const auto coordinator, Coordinator::Create(communicator, request.threads,
                                                               [&] { return leader.ReadJob(); }));
  ASSIGN_OR_RETURN(Workload workload, coordinator->ShareWorkload([&]() -> absl::StatusOr<Workload> {
    ASSIGN_OR_RETURN(Workload checked, leader.Check(coordinator->cluster(), coordinator->rules()));
    RETURN_IF_ERROR(leader.Start(checked));
    return checked;
  }));
  absl::Status outcome;
  std::vector<StageProfile> profiles;
  absl::StatusOr<std::optional<Review>> review = std::nullopt;
  if (!workload.finished()) {
    outcome = communicator.Agree(OpenSameData(workload));
    const StopRules stop = {request.stop.at_step,
                            [&] { return request.stop.requested() || leader.cancelled(); }};
    if (outcome.ok()) {
      const auto ran =
          RunStages(*coordinator, workload, {leader.recorder(), stop, request.profile});
      outcome = ran.status();
      profiles = ran.value_or(profiles);
    }
    if (outcome.ok() && workload.finished() && workload.validation.size() > 0 &&
        workload.task->has_labels())
      review = ReviewModel(*coordinator, workload);
    outcome = communicator.WithSilentRanks(outcome);
  }
  absl::StatusOr<TrainResult> result = TrainResult{.finished = workload.finished()};
  if (communicator.leads()) result = leader.End(workload, outcome, review);
  outcome.Update(review.status());
  if (!outcome.ok()) return communicator.leads() ? result.status() : outcome;
  RETURN_IF_ERROR(communicator.Agree(result.status()));
  result->profiles = profiles;
  RETURN_IF_ERROR(coordinator->worker().collective->Close());
  return result;
}

}  // namespace octavo
