#include "formats/export.h"

#include "base/text.h"
#include "formats/description.h"
#include "formats/onnx/export.h"
#include "formats/onnx/metadata.h"
#include "formats/read_back.h"
#include "formats/scores.h"
#include "formats/tflite/export.h"
#include "formats/tflite/header.h"
#include "graph/ops/op.h"
#include "models/model.h"
#include "models/stored_model.h"
#include "quant/quantized_model.h"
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
    return ExportFloatOnnx(model, checkpoint.tensors, checkpoint.manifest.job().export_().batch());
  return BadInput("%s: a float model is a .onnx file. Name it so.", path.string());
}

absl::StatusOr<Exported> ExportInteger(const Checkpoint& checkpoint, const ModelGraph& float_model,
                                       const Path& path, std::vector<std::string>& notes) {
  const pb::JobSpec& job = checkpoint.manifest.job();
  const pb::Export& settings = job.export_();
  ASSIGN_OR_RETURN(const Scheme scheme, SchemeOf(checkpoint.manifest));
  const Target& target = scheme.target;
  if (path.extension() != target.extension() && (target.qdq || !NamesHeader(path)))
    return BadInput("%s: a model for the target %s is a %s file. Name it so.", path.string(),
                    target.name, target.extension());
  const QuantizedModel model(float_model, scheme);
  RETURN_IF_ERROR(CheckTargetRules(model, settings));
  notes = TargetNotes(model, settings);
  if (target.edge_tpu)
    notes.push_back("Compile it for the chip: edgetpu_compiler -s " + ShellQuoted(Absolute(path)));
  ASSIGN_OR_RETURN(const FrozenModel frozen, Freeze(model, checkpoint.tensors));
  const DType io = IoType(settings, target);
  ASSIGN_OR_RETURN(Exported exported,
                   target.qdq ? ExportQdq(frozen, io, settings.batch())
                              : ExportTflite(frozen, io, settings.batch(),
                                             DescriberOf(checkpoint.manifest, float_model)));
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

}  // namespace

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
  if (!NamesHeader(path)) RETURN_IF_ERROR(CheckDescriptionIsFree(path));
  std::vector<std::string> notes;
  ASSIGN_OR_RETURN(Exported exported, checkpoint.manifest.quantized()
                                          ? ExportInteger(checkpoint, model, path, notes)
                                          : ExportFloat(checkpoint, model, path));
  if (NamesHeader(path)) {
    RETURN_IF_ERROR(WriteFile(path, HeaderText(path.stem(), checkpoint.manifest, exported)));
    return ExportResult{std::ssize(exported.bytes), notes};
  }
  const Describer describe = DescriberOf(checkpoint.manifest, model);
  if (path.extension() == ".onnx") AddDescription(describe, exported);
  RETURN_IF_ERROR(CheckDescribesNoOther(path));
  RETURN_IF_ERROR(WriteFile(path, exported.bytes));
  RETURN_IF_ERROR(WriteFile(DescriptionPath(path), describe(exported)));
  return ExportResult{std::ssize(exported.bytes), notes};
}

}  // namespace octavo
