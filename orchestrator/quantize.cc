#include "orchestrator/quantize.h"

#include "base/text.h"
#include "formats/description.h"
#include "formats/export.h"
#include "formats/tflite/header.h"
#include "orchestrator/init/quantize_job.h"
#include "orchestrator/inputs.h"
#include "orchestrator/run/run_folder.h"

namespace octavo {
namespace {

absl::Status CheckFileName(const QuantizeRequest& request, const Workload& workload) {
  const Target& target = workload.target();
  if (!IsFileFor(target, request.file))
    return BadInput(
        "%s: a model for the target %s is a %s file. Name it so, or choose another --target.",
        request.file.string(), target.name, target.extension());
  if (IsFolder(request.file) || !IsFolder(Absolute(request.file).parent_path()))
    return BadInput("%s is a folder, or lies in one that does not exist. Name another file.",
                    request.file.string());
  RETURN_IF_ERROR(CheckIsNoInput(request.file, workload));
  RETURN_IF_ERROR(CheckExportable(workload.model, workload.spec()));
  if (NamesHeader(request.file)) return absl::OkStatus();
  RETURN_IF_ERROR(CheckDescriptionIsFree(request.file));
  return CheckDescribesNoOther(request.file);
}

// An earlier run may be of another model or other data, so it is never resumed. One that has only
// calibrated, as this command does, is replaced unasked.
absl::Status CheckFolderIsFree(const QuantizeRequest& request, const pb::JobSpec& job) {
  const RunFolder folder(job.output());
  const Path model = job.model().has_weights() ? job.model().weights() : job.model().onnx();
  if (job.model().has_weights() && (IsSameFile(model.parent_path(), folder.path()) ||
                                    IsSameFile(model.parent_path().parent_path(), folder.path())))
    return BadInput("%s holds the model that is to be quantized. Name another folder with --run.",
                    job.output());
  if (request.overwrite) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::optional<FoundCheckpoint> newest, folder.Newest());
  if (!newest) return absl::OkStatus();
  const auto& stages = newest->checkpoint.manifest.job().train().stages();
  if (stages.size() >= 2 && stages[0].has_steps() && stages[1].mode() == pb::Stage::PTQ &&
      newest->checkpoint.manifest.progress().step() == 0)
    return absl::OkStatus();
  return BadInput(
      "%s holds a run that has trained, or that another command has made. Replace it with "
      "--overwrite, or name another folder with "
      "--run. To resume it: octavo train %s",
      job.output(), ShellQuoted(job.output()));
}

absl::Status PrepareQuantizing(const QuantizeRequest& request, TrainRequest& train) {
  ASSIGN_OR_RETURN(Workload workload, WorkloadToQuantize(request));
  RETURN_IF_ERROR(CheckFileName(request, workload));
  RETURN_IF_ERROR(CheckFolderIsFree(request, workload.spec()));
  train.made_job = std::move(workload.job);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TrainResult> Quantize(const QuantizeRequest& request, Communicator& communicator) {
  TrainRequest train = {.overwrite = true,
                        .threads = request.threads,
                        .stop = request.stop,
                        .on_step = request.on_step,
                        .model_file = request.file};
  RETURN_IF_ERROR(communicator.Agree(communicator.leads() ? PrepareQuantizing(request, train)
                                                          : absl::OkStatus()));
  return Train(train, communicator);
}

}  // namespace octavo
