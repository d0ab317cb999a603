#include "formats/export.h"

#include "formats/onnx/export.h"
#include "formats/tflite.h"
#include "graph/model.h"
#include "graph/op.h"
#include "quant/units.h"

namespace octavo {
namespace {

constexpr char kProducer[] = "octavo";

Json ToJson(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports) {
    const bool real = port.type.dtype == DType::kFloat32;
    list.push_back({{"name", port.name},
                    {"shape", port.type.shape},
                    {"layout", port.layout},
                    {"dtype", real                              ? "float32"
                              : port.type.dtype == DType::kInt8 ? "int8"
                                                                : "uint8"},
                    {"scale", real ? Json() : Json(port.scale)},
                    {"zero_point", real ? Json() : Json(port.zero_point)}});
  }
  return list;
}

Json Describe(const pb::Manifest& manifest, const Exported& exported) {
  Json json = {{"format_version", 1},
               {"producer", kProducer},
               {"target", manifest.quantized() ? manifest.job().target() : "float"},
               {"inputs", ToJson(exported.inputs)},
               {"outputs", ToJson(exported.outputs)},
               {"preprocessing", DescribePreprocessing(manifest)},
               {"classes", manifest.classes()}};
  const pb::Preprocessing& p = manifest.preprocessing();
  if (!p.mask_values().empty()) json["mask_values"] = p.mask_values();
  if (p.has_label_mean()) json["regression"] = {{"mean", p.label_mean()}, {"std", p.label_std()}};
  return json;
}

absl::StatusOr<Exported> ExportFloat(const Checkpoint& checkpoint, const Graph& model,
                                     const Path& path) {
  if (path.extension() == ".onnx")
    return ExportFloatOnnx(model, checkpoint.tensors, checkpoint.manifest.job().export_().batch());
  return BadInput(
      "The checkpoint holds a float model, which can be exported only as .onnx. For int8, add a "
      "stage: octavo train CHECKPOINT --output NEW --set 'train.stages.+={mode: ptq}'");
}

absl::StatusOr<Exported> ExportInteger(const Checkpoint& checkpoint, const Graph& model,
                                       const Path& path) {
  const pb::JobSpec& job = checkpoint.manifest.job();
  ASSIGN_OR_RETURN(const Target target, FindTarget(job.target()));
  if (path.extension() != target.extension) {
    return BadInput(
        "%s: a model for the target %s is a %s file. Name it so, or export a float stage's "
        "checkpoint.",
        path.string(), target.name, target.extension);
  }
  RETURN_IF_ERROR(CheckExportSettings(job));
  ASSIGN_OR_RETURN(const IntegerModel integer,
                   MakeIntegerModel(model, target, checkpoint.tensors, job.export_().batch()));
  const pb::Export::Io io = job.export_().io();
  return ExportTflite(integer, io == pb::Export::FLOAT32 ? DType::kFloat32
                               : io == pb::Export::UINT8 ? DType::kUint8
                                                         : DType::kInt8);
}

}  // namespace

absl::Status CheckExportSettings(const pb::JobSpec& job) {
  return job.export_().batch() > 0
             ? absl::OkStatus()
             : BadInput("export.batch is dynamic, which only an ONNX model can be. Give a number.");
}

Json DescribePreprocessing(const pb::Manifest& manifest) {
  const pb::Preprocessing& p = manifest.preprocessing();
  Json json = {{"divide_by", p.pixels() ? 255 : 1},
               {"mean", p.mean().empty() ? Json({0.0}) : Json(p.mean())},
               {"std", p.std().empty() ? Json({1.0}) : Json(p.std())}};
  const pb::Data& data = manifest.job().data();
  if (data.has_resize()) json["resize"] = data.resize();
  if (!p.columns().empty()) json["columns"] = p.columns();
  const pb::Source::Csv::Fill& fill = data.train().csv().fill();
  if (fill.has_method()) json["fill"] = p.column_means();
  if (fill.has_value()) json["fill"] = {fill.value()};
  return json;
}

absl::Status CheckExportable(const Graph& model, const pb::JobSpec& job) {
  for (const Node& node : model.nodes()) {
    if (DefOf(node).quant != QuantRule::kFloatOnly) continue;
    return BadInput(
        "Layer %s is the op %s, which %s does not have, so the model cannot be exported. Replace "
        "it with built-in layers.",
        node.layer, node.op, job.target());
  }
  const auto in_float = std::ranges::find_if(model.nodes(), IsLeftInFloat);
  if (in_float == model.nodes().end()) return absl::OkStatus();
  return BadInput(
      "Layer %s is left in float, and only a model that is all int8 can be exported. Train without "
      "it in quantization.layers.",
      in_float->layer);
}

absl::StatusOr<int64_t> ExportModel(const Checkpoint& checkpoint, const Path& path) {
  const pb::JobSpec& job = checkpoint.manifest.job();
  ASSIGN_OR_RETURN(Graph model, ModelFromProto(checkpoint.manifest.graph()));
  if (checkpoint.manifest.quantized()) MarkFloatLayers(model, job.quantization());
  RETURN_IF_ERROR(CheckExportable(model, job));
  RETURN_IF_ERROR(CheckDescriptionIsFree(path));
  ASSIGN_OR_RETURN(
      const Exported exported,
      (checkpoint.manifest.quantized() ? ExportInteger : ExportFloat)(checkpoint, model, path));
  RETURN_IF_ERROR(WriteFile(path, exported.bytes));
  RETURN_IF_ERROR(
      WriteFile(DescriptionPath(path), JsonText(Describe(checkpoint.manifest, exported), 2)));
  return std::ssize(exported.bytes);
}

Path DescriptionPath(Path path) { return path.replace_extension(".json"); }

bool IsOurDescription(const Path& path) {
  const absl::StatusOr<MappedFile> file = MappedFile::Open(path);
  if (!file.ok()) return false;
  const Json json = Json::parse(file->bytes(), nullptr, /*allow_exceptions=*/false);
  return json.contains("producer") && json["producer"] == kProducer;
}

absl::Status CheckDescriptionIsFree(const Path& path) {
  const Path description = DescriptionPath(path);
  if (!Exists(description) || IsOurDescription(description)) return absl::OkStatus();
  return BadInput(
      "%s would be replaced by the model's description, and octavo did not write it. "
      "Move it, or export elsewhere.",
      description.string());
}

}  // namespace octavo
