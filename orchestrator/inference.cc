#include "orchestrator/inference.h"

#include "base/log.h"
#include "data/npy.h"
#include "formats/npy_writer.h"
#include "graph/model.h"
#include "orchestrator/coordinator.h"
#include "orchestrator/inputs.h"
#include "orchestrator/placement_check.h"

namespace octavo {
namespace {

absl::StatusOr<SourcePtr> OpenInput(const InferenceRequest& request, Workload& workload) {
  if (!request.input.empty()) return OpenNpyInputs(request.input, InputShape(workload.model));
  if (!workload.spec().data().has_validation()) {
    return BadInput("The job has no data.validation to score. Give it with --job or --set.");
  }
  RETURN_IF_ERROR(OpenValidationData(workload));
  return workload.validation;
}

absl::StatusOr<std::unique_ptr<AtomicFile>> BeginOutput(const InferenceRequest& request,
                                                        const Graph& model, int64_t samples) {
  if (request.output.extension() != ".npy") {
    return BadInput("%s: predictions are written as a NumPy array. Name a .npy file.",
                    request.output.string());
  }
  if (IsSameFile(request.input, request.output)) {
    return BadInput("%s is the input. Name another file for the predictions.",
                    request.output.string());
  }
  return BeginNpy(request.output, Batched(samples, SampleShape(model.shape(model.outputs()[0]))));
}

}  // namespace

absl::StatusOr<pb::Score> RunInference(const InferenceRequest& request, World& world) {
  Workload workload;
  const auto read_job = [&]() -> absl::StatusOr<pb::JobSpec> {
    ASSIGN_OR_RETURN(workload, ReadCheckpointInput(request.checkpoint, request.changes));
    return workload.spec();
  };
  ASSIGN_OR_RETURN(const auto coordinator, Coordinator::Create(world, request.threads, read_job));
  const auto check = [&]() -> absl::StatusOr<Workload> {
    std::vector<std::string> warnings;
    RETURN_IF_ERROR(
        workload.job.Locate(CheckPlaces(workload, coordinator->rules(), warnings).status()));
    for (const std::string& warning : warnings) Warn("%s", warning);
    return std::move(workload);
  };
  ASSIGN_OR_RETURN(workload, coordinator->Share(check));
  SourcePtr source;
  std::unique_ptr<AtomicFile> file;
  const auto open = [&]() -> absl::Status {
    ASSIGN_OR_RETURN(source, OpenInput(request, workload));
    if (world.leads() && !request.output.empty()) {
      ASSIGN_OR_RETURN(file, BeginOutput(request, workload.model, source->size()));
    }
    return coordinator->worker().state.Load(workload.checkpoint.tensors);
  };
  RETURN_IF_ERROR(world.Agree(open()));

  Evaluation evaluation = {.task = request.input.empty() ? workload.task.get() : nullptr};
  if (!request.output.empty())
    evaluation.sink = [&](std::string_view bytes) { return file->Write(bytes); };
  ASSIGN_OR_RETURN(const auto executor, coordinator->LaunchInference(workload, *source));
  ASSIGN_OR_RETURN(pb::Score score, Evaluate(*executor, coordinator->worker(), source, evaluation));
  RETURN_IF_ERROR(world.Agree(file != nullptr ? file->Commit() : absl::OkStatus()));
  RETURN_IF_ERROR(coordinator->worker().collective->Close());
  score.set_samples(source->size());
  return score;
}

}  // namespace octavo
