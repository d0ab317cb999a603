#include "orchestrator/inference.h"

#include "base/log.h"
#include "orchestrator/coordinator.h"
#include "orchestrator/datasets.h"
#include "orchestrator/inputs.h"
#include "orchestrator/prediction_input.h"
#include "orchestrator/preflight/placement_check.h"
#include "training/evaluation/evaluator.h"
#include "training/predictions/predictions.h"

namespace octavo {
namespace {

absl::StatusOr<OpenData> OpenSamples(const InferenceRequest& request, Workload& workload) {
  if (!request.input.empty()) return OpenInput(workload, request.input, request.raw);
  if (!request.output.empty() && !workload.task->has_labels())
    return BadInput("The job has no labels to write beside its answers. Use octavo predict.");
  RETURN_IF_ERROR(OpenValidationData(workload));
  if (workload.validation.source != nullptr) return workload.validation;
  return BadInput("The job has no data.validation to score. Give it with --job or --set.");
}

void AddWarnings(const InferenceRequest& request, const Workload& workload,
                 std::vector<std::string>& warnings) {
  if (IsFolder(request.checkpoint) && !workload.finished())
    warnings.push_back(absl::StrFormat("%s has not finished. This is its model at step %d.",
                                       request.checkpoint.string(),
                                       workload.manifest().progress().step()));
  if (request.input.empty() && workload.spec().data().has_holdout() &&
      workload.validation.Fingerprint() != workload.manifest().validation_fingerprint())
    warnings.emplace_back(
        "The hold-out is not the one that the run was scored on, since the data or data.holdout "
        "has changed. It may hold samples that were trained on.");
}

}  // namespace

absl::StatusOr<pb::Score> RunInference(const InferenceRequest& request,
                                       Communicator& communicator) {
  Workload workload;
  const auto read_job = [&]() -> absl::StatusOr<pb::JobSpec> {
    ASSIGN_OR_RETURN(workload, ReadCheckpointInput(request.checkpoint, request.changes));
    return workload.spec();
  };
  ASSIGN_OR_RETURN(const auto coordinator,
                   Coordinator::Create(communicator, request.threads, read_job));
  OpenData samples;
  const auto check = [&]() -> absl::StatusOr<Workload> {
    std::vector<std::string> warnings;
    RETURN_IF_ERROR(
        workload.job.Locate(CheckPlaces(workload, coordinator->rules(), warnings).status()));
    if (IsSameFile(request.input, request.output))
      return BadInput("%s is the input. Name another file for the predictions.",
                      request.output.string());
    RETURN_IF_ERROR(CheckIsNoInput(request.output, workload));
    *workload.cache_budget = 0;  // No sample is read twice.
    ASSIGN_OR_RETURN(samples, OpenSamples(request, workload));
    samples.AddNotices(warnings);
    AddWarnings(request, workload, warnings);
    for (const std::string& warning : warnings) Warn("%s", warning);
    return std::move(workload);
  };
  ASSIGN_OR_RETURN(workload, coordinator->ShareWorkload(check));

  std::unique_ptr<Predictions> predictions;
  const auto open = [&]() -> absl::Status {
    if (!communicator.leads()) {
      *workload.cache_budget = 0;
      ASSIGN_OR_RETURN(samples, OpenSamples(request, workload));
    } else if (!request.output.empty()) {
      const Predictor predictor = {workload.spec(), workload.manifest(), workload.model,
                                   *workload.task};
      ASSIGN_OR_RETURN(predictions, BeginPredictions(request.output, predictor, *samples.set,
                                                     {request.top, request.raw,
                                                      /*with_labels=*/request.input.empty() &&
                                                          workload.task->reads_labels()}));
    }
    return coordinator->worker().state.Load(workload.checkpoint.tensors);
  };
  RETURN_IF_ERROR(communicator.Agree(open()));

  Evaluation evaluation = {.task = request.input.empty() ? workload.task.get() : nullptr};
  if (!request.output.empty())
    evaluation.sink = [&](int64_t index, const SampleOutputs& outputs) {
      return predictions->Add(index, outputs);
    };
  ASSIGN_OR_RETURN(const auto executor,
                   evaluation.task == nullptr
                       ? LaunchInference(*coordinator, workload, *samples.source)
                       : LaunchScoring(*coordinator, workload, *samples.source, *workload.task,
                                       workload.manifest().quantized()));
  ASSIGN_OR_RETURN(pb::Score score, Evaluate(*executor, samples.source, evaluation));
  RETURN_IF_ERROR(
      communicator.Agree(predictions != nullptr ? predictions->Commit() : absl::OkStatus()));
  RETURN_IF_ERROR(coordinator->worker().collective->Close());
  return score;
}

}  // namespace octavo
