#include "orchestrator/inference.h"

#include "base/log.h"
#include "orchestrator/coordinator.h"
#include "orchestrator/datasets.h"
#include "orchestrator/inputs.h"
#include "orchestrator/placement_check.h"
#include "orchestrator/resume.h"
#include "worker/predictions/predictions.h"

namespace octavo {
namespace {

absl::StatusOr<OpenData> OpenSamples(const InferenceRequest& request, Workload& workload) {
  if (!request.input.empty()) return OpenInput(workload, request.input);
  RETURN_IF_ERROR(OpenValidationData(workload));
  if (workload.validation.source != nullptr) return workload.validation;
  return BadInput("The job has no data.validation to score. Give it with --job or --set.");
}

absl::Status CheckOutputIsFree(const InferenceRequest& request, const pb::JobSpec& job) {
  std::vector<Path> inputs = InputFiles(job);
  inputs.push_back(request.input);
  if (std::ranges::none_of(inputs,
                           [&](const Path& input) { return IsSameFile(input, request.output); }))
    return absl::OkStatus();
  return BadInput("%s is the input, or the job's data. Name another file for the predictions.",
                  request.output.string());
}

}  // namespace

absl::StatusOr<pb::Score> RunInference(const InferenceRequest& request, World& world) {
  Workload workload;
  const auto read_job = [&]() -> absl::StatusOr<pb::JobSpec> {
    ASSIGN_OR_RETURN(workload, ReadCheckpointInput(request.checkpoint, request.changes));
    return workload.spec();
  };
  ASSIGN_OR_RETURN(const auto coordinator, Coordinator::Create(world, request.threads, read_job));
  OpenData samples;
  const auto check = [&]() -> absl::StatusOr<Workload> {
    std::vector<std::string> warnings;
    RETURN_IF_ERROR(
        workload.job.Locate(CheckPlaces(workload, coordinator->rules(), warnings).status()));
    RETURN_IF_ERROR(CheckOutputIsFree(request, workload.spec()));
    *workload.cache_budget = 0;  // No sample is read twice.
    ASSIGN_OR_RETURN(samples, OpenSamples(request, workload));
    samples.AddNotices(warnings);
    for (const std::string& warning : warnings) Warn("%s", warning);
    return std::move(workload);
  };
  ASSIGN_OR_RETURN(workload, coordinator->Share(check));

  std::unique_ptr<Predictions> predictions;
  const auto open = [&]() -> absl::Status {
    if (!world.leads()) {
      *workload.cache_budget = 0;
      ASSIGN_OR_RETURN(samples, OpenSamples(request, workload));
    } else if (!request.output.empty()) {
      const Predictor predictor = {workload.spec(), workload.manifest(), workload.model,
                                   *workload.task};
      ASSIGN_OR_RETURN(predictions,
                       BeginPredictions(request.output, predictor, *samples.set, request.top));
    }
    return coordinator->worker().state.Load(workload.checkpoint.tensors);
  };
  RETURN_IF_ERROR(world.Agree(open()));

  Evaluation evaluation = {.task = request.input.empty() ? workload.task.get() : nullptr};
  if (!request.output.empty())
    evaluation.sink = [&](int64_t index, const SampleOutputs& outputs) {
      return predictions->Add(index, outputs);
    };
  ASSIGN_OR_RETURN(const auto executor, coordinator->LaunchInference(workload, *samples.source));
  ASSIGN_OR_RETURN(pb::Score score, Evaluate(*executor, samples.source, evaluation));
  RETURN_IF_ERROR(world.Agree(predictions != nullptr ? predictions->Commit() : absl::OkStatus()));
  RETURN_IF_ERROR(coordinator->worker().collective->Close());
  return score;
}

}  // namespace octavo
