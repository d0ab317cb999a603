#include "orchestrator/retarget.h"

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "formats/export.h"
#include "formats/tflite/header.h"
#include "orchestrator/datasets.h"

namespace octavo {

std::string RetargetCommand(const Target& target, const Checkpoint& checkpoint, const Path& path) {
  const pb::JobSpec& job = checkpoint.manifest.job();
  const std::string samples = SamplesPath(job.data().train());
  return ShellCommand(
      {"octavo", "quantize", path, samples.empty() ? "DATA" : samples, "--target", target.name,
       "-o",
       absl::StrCat(job.name(), "-", target.name, target.is_micro() ? ".h" : target.extension())});
}

absl::Status NotTrainedFor(const std::string& target, const Checkpoint& checkpoint,
                           const Path& path) {
  ASSIGN_OR_RETURN(const Target found, FindTarget(target));
  return BadInput(
      "%s was not trained for %s, and each target rounds in its own way. This makes it a model for "
      "that, and scores it:\n  %s",
      path.string(), target, RetargetCommand(found, checkpoint, path));
}

absl::Status CheckTrainedFor(const Path& file, const Workload& workload) {
  const std::string extension = NamesHeader(file) ? ".tflite" : file.extension();
  const Path checkpoint = workload.job.PlaceOf("");
  if (!workload.manifest().quantized() && extension == ".tflite") {
    if (workload.manifest().progress().has_current()) {
      return BadInput(
          "The checkpoint is from the middle of a float stage, so it can be exported only as "
          ".onnx. For int8, let its run finish.");
    }
    return BadInput(
        "The checkpoint holds a float model, which can be exported only as .onnx. For int8, add a "
        "stage: %s",
        ShellCommand({"octavo", "train", checkpoint, "--output",
                      UnusedPath(Path(file).replace_extension(), "-int8"), "--set",
                      "train.stages.+={mode: ptq}"}));
  }
  if (!workload.manifest().quantized() || extension == workload.target().extension() ||
      (extension != ".onnx" && extension != ".tflite"))
    return absl::OkStatus();
  return NotTrainedFor(TargetByName(file), workload.checkpoint, checkpoint);
}

}  // namespace octavo
