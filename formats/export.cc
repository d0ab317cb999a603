#include "formats/export.h"

#include "base/text.h"
#include "formats/description.h"
#include "formats/onnx/export.h"
#include "formats/onnx/metadata.h"
#include "formats/read_back.h"
#include "formats/scores.h"
#include "formats/tflite/arena.h"
#include "formats/tflite/export.h"
#include "formats/tflite/header.h"
#include "graph/ops/op.h"
#include "models/model.h"
#include "models/stored_model.h"
#include "quant/quantized_model.h"
#include "quant/state.h"
#include "quant/targets/checks.h"

namespace octavo {
namespace {

absl::Status CheckLoss(const pb::Manifest& manifest) {
  const pb::FloatComparison& comparison = manifest.comparison();
  const double limit = manifest.job().export_().max_loss();
  if (!comparison.has_loss() || comparison.loss() - comparison.chance() <= limit)
    return absl::OkStatus();
  const bool has_trained =
      std::ranges::any_of(manifest.progress().finished(),
                          [](const pb::StageResult& stage) { return stage.steps() > 0; });
  return NotRetryable(
      "%s That is past export.max_loss of %g, so no model is written. The checkpoints are kept, "
      "and octavo debug on the run finds "
      "where the accuracy goes.%s To export it as it is: octavo export RUN -o FILE --set "
      "export.max_loss=100",
      ComparisonText(comparison), limit,
      has_trained ? " If a stage has made it worse, lower its learning_rate or give it keep_best."
                  : "");
}

absl::StatusOr<Exported> ExportFloat(const Checkpoint& checkpoint, const ModelGraph& model,
                                     const Path& path) {
  if (path.extension() == ".onnx")
    return ExportFloatOnnx(model, checkpoint.tensors, PortOptionsOf(checkpoint.manifest, nullptr));
  return BadInput("%s: a float model is a .onnx file. Name it so.", path.string());
}

absl::StatusOr<Exported> ExportInteger(const Checkpoint& checkpoint, const ModelGraph& float_model,
                                       const Path& path) {
  const pb::JobSpec& job = checkpoint.manifest.job();

  ASSIGN_OR_RETURN(const Scheme scheme, SchemeOf(checkpoint.manifest));
  const Target& target = scheme.target;
  if (!IsFileFor(target, path))
    return BadInput("%s: a model for the target %s is a %s file. Name it so.", path.string(),
                    target.name, target.extension());
  const QuantizedModel model(float_model, scheme);
  RETURN_IF_ERROR(CheckTargetRules(model, job.export_()));
  RETURN_IF_ERROR(CheckPortOptions(checkpoint.manifest, target));
  ASSIGN_OR_RETURN(const FrozenModel frozen, Freeze(model, checkpoint.tensors));
  const PortOptions options = PortOptionsOf(checkpoint.manifest, &target);
  ASSIGN_OR_RETURN(
      Exported exported,
      target.qdq ? ExportQdq(frozen, options)
                 : ExportTflite(frozen, options, DescriberOf(checkpoint.manifest, float_model)));
  const std::vector<std::string> notes = TargetNotes(model, job.export_());
  exported.notes.insert(exported.notes.begin(), notes.begin(), notes.end());
  if (target.is_micro())
    exported.notes.push_back("It takes " + FootprintOf(exported.bytes).Text() + ".");
  if (target.is_micro() &&
      ((options.normalization && options.raw == DType::kFloat32) || options.units))
    exported.notes.emplace_back(
        "export.preprocess adds float operators, which an Ethos-U leaves to the CPU.");
  if (target.edge_tpu)
    exported.notes.push_back("Compile it for the chip: edgetpu_compiler -s " +
                             ShellQuoted(Absolute(path)));
  if (const pb::Quantization& asked = job.quantization();
      asked.has_search() && std::ssize(exported.bytes) > asked.search().max_bytes())
    return NotRetryable(
        "Training has grown the export to %s bytes, past quantization.search.max_bytes. Run the "
        "job again with a lower limit, or with a ptq stage at its end.",
        WithCommas(std::ssize(exported.bytes)));
  std::set<std::string> float_layers;
  for (const FusedLayer& layer : model.layers()) {
    if (layer.form == FusedLayer::kFloat) float_layers.insert(layer.name());
  }
  RETURN_IF_ERROR(target.qdq ? CheckQdq(exported.bytes, target, float_layers)
                             : CheckTflite(exported.bytes, target));
  return exported;
}

absl::Status WriteDescribed(const Describer& describe, Exported& exported, const Path& path) {
  RETURN_IF_ERROR(CheckDescriptionIsFree(path));
  RETURN_IF_ERROR(CheckDescribesNoOther(path));
  if (path.extension() == ".onnx") AddDescription(describe, exported);
  RETURN_IF_ERROR(WriteFile(path, exported.bytes));
  return WriteFile(DescriptionPath(path), describe(exported));
}

}  // namespace

std::string TargetByName(const Path& path) {
  return path.extension() == ".onnx" ? "onnxruntime" : NamesHeader(path) ? "micro" : "tflite";
}

bool IsFileFor(const Target& target, const Path& path) {
  return path.extension() == target.extension() || (!target.qdq && NamesHeader(path));
}

absl::Status CheckExportable(const ModelGraph& model, const pb::JobSpec& job) {
  for (const Node& node : model.nodes()) {
    if (DefOf(node).quant != QuantRule::kFloatOnly) continue;
    return BadInput(
        "Layer %s is the op %s, which %s does not have, so the model cannot be exported. Replace "
        "it with built-in layers.",
        node.layer, node.op, job.target());
  }
  return absl::OkStatus();
}

absl::StatusOr<ExportResult> ExportModel(const Checkpoint& checkpoint, const Path& path) {
  ASSIGN_OR_RETURN(const ModelGraph model, ModelFromProto(checkpoint.manifest.graph()));
  RETURN_IF_ERROR(CheckExportable(model, checkpoint.manifest.job()));
  RETURN_IF_ERROR(CheckLoss(checkpoint.manifest));
  ASSIGN_OR_RETURN(
      Exported exported,
      (checkpoint.manifest.quantized() ? ExportInteger : ExportFloat)(checkpoint, model, path));
  RETURN_IF_ERROR(NamesHeader(path)
                      ? WriteFile(path, HeaderText(path.stem(), checkpoint.manifest, exported))
                      : WriteDescribed(DescriberOf(checkpoint.manifest, model), exported, path));
  return ExportResult{std::ssize(exported.bytes), exported.notes};
}

absl::StatusOr<Footprint> PlannedFootprint(const Checkpoint& checkpoint,
                                           const ModelGraph& float_model,
                                           const QuantizedModel& model) {
  TensorMap known = checkpoint.tensors;
  // Whether pixels lie on ties follows from their range, which is most often all that they can be.
  const Normalization input = NormalizationOf(checkpoint.manifest);
  if (const std::string* range = model.OwnRange(model.graph().inputs()[0]);
      range != nullptr && input.divide_by > 1) {
    const auto at = [&](double share) {
      return Widen((share - input.units.means[0]) / input.units.deviations[0]);
    };
    known.try_emplace(*range, FloatVector({at(0), at(1)}));
  }
  const TensorMap tensors = WithDefaultRanges(model, std::move(known));
  ASSIGN_OR_RETURN(const FrozenModel frozen, Freeze(model, tensors));
  ASSIGN_OR_RETURN(const Exported exported,
                   ExportTflite(frozen, PortOptionsOf(checkpoint.manifest, &model.target()),
                                DescriberOf(checkpoint.manifest, float_model)));
  return FootprintOf(exported.bytes);
}

}  // namespace octavo
