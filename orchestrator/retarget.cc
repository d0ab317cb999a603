#include "orchestrator/retarget.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "orchestrator/job/writer.h"
#include "quant/algorithms/pruning.h"

namespace octavo {

absl::Status NotTrainedFor(const std::string& target, const Checkpoint& checkpoint,
                           const Path& path) {
  const Json old = JobTree(checkpoint.manifest.job());
  Json stage = {{"mode", "qat"}, {"epochs", 1}, {"learning_rate", 1e-5}};
  if (std::ranges::any_of(checkpoint.tensors, [](const auto& entry) {
        return entry.first.starts_with(PrunedName(""));
      }))
    stage["prune"]["keep_zeros"] = true;
  Json job = {{"target", target},
              {"data", old["data"]},
              {"model", {{"weights", Absolute(path).string()}}},
              {"train", old["train"]}};
  if (old["model"].contains("classes")) job["model"]["classes"] = old["model"]["classes"];
  if (old.contains("quantization")) job["quantization"] = old["quantization"];
  if (target == "edgetpu" && job.contains("/quantization/layers"_json_pointer)) {
    for (Json& settings : job["quantization"]["layers"]) settings.erase("float");
  }
  job["train"]["stages"] = Json::array({stage});
  std::string text;
  for (const auto& [key, value] : job.items())
    absl::StrAppend(&text, "\n", key, ": ", FlowYaml(value));
  return BadInput(
      "%s was not trained for %s, and each target rounds in its own way. This job fine-tunes it "
      "for that:\n%s",
      path.string(), target, text);
}

absl::Status CheckTrainedFor(const Path& file, const Workload& workload) {
  const std::string extension = file.extension();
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
  return NotTrainedFor(extension == ".onnx" ? "onnxruntime" : "tflite", workload.checkpoint,
                       checkpoint);
}

}  // namespace octavo
