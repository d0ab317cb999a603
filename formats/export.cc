#include "formats/export.h"

#include "base/text.h"
#include "formats/onnx/export.h"
#include "formats/read_back.h"
#include "formats/tflite.h"
#include "graph/anchors.h"
#include "graph/lower.h"
#include "graph/model.h"
#include "graph/op.h"
#include "kernels/cpu/anchor_ops.h"
#include "quant/target_rules.h"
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

Json DescribeDetection(const pb::Manifest& manifest, const Graph& model,
                       const std::vector<Port>& outputs) {
  const pb::Loss::Detection& loss = manifest.job().train().loss().detection();
  Json json = {{"offset_scales", kOffsetScales},
               {"max_log_ratio", kMostLogRatio},
               {"min_score", loss.min_score()},
               {"nms_iou", loss.nms_iou()},
               {"max_boxes", loss.max_boxes()}};
  for (const std::string& id : manifest.preprocessing().category_ids())
    json["category_ids"].push_back(Json::parse(id, nullptr, /*allow_exceptions=*/false));
  auto port = outputs.begin();
  for (const AnchorLevel& level : AnchorLevels(model, model.Find(kModelInput), model.outputs(),
                                               manifest.job().model().anchors())) {
    json["levels"].push_back({{"boxes", port[0].name},
                              {"classes", port[1].name},
                              {"grid", {level.rows, level.columns}},
                              {"stride", {level.row_stride, level.column_stride}},
                              {"anchors", level.shapes}});
    port += 2;
  }
  return json;
}

Json Describe(const pb::Manifest& manifest, const Graph& model, const Exported& exported) {
  Json json = {{"format_version", 1},
               {"producer", kProducer},
               {"target", manifest.quantized() ? manifest.job().target() : "float"},
               {"inputs", ToJson(exported.inputs)},
               {"outputs", ToJson(exported.outputs)},
               {"preprocessing", DescribePreprocessing(manifest)},
               {"classes", manifest.classes()}};
  const pb::Preprocessing& p = manifest.preprocessing();
  if (!p.mask_values().empty()) json["mask_values"] = p.mask_values();
  if (!p.category_ids().empty())
    json["detection"] = DescribeDetection(manifest, model, exported.outputs);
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

DType IoType(const pb::Export& settings, const Target& target) {
  if (settings.has_io() ? settings.io() == pb::Export::FLOAT32 : target.qdq) return DType::kFloat32;
  return settings.io() == pb::Export::UINT8 ? DType::kUint8 : DType::kInt8;
}

absl::StatusOr<Exported> ExportInteger(const Checkpoint& checkpoint, Graph model, const Path& path,
                                       std::vector<std::string>& notes) {
  const pb::JobSpec& job = checkpoint.manifest.job();
  const pb::Export& settings = job.export_();
  ASSIGN_OR_RETURN(const Target target, FindTarget(job.target()));
  if (path.extension() != target.extension())
    return BadInput("%s: a model for the target %s is a %s file. Name it so.", path.string(),
                    target.name, target.extension());
  MarkFloatLayers(model, job.quantization());
  RETURN_IF_ERROR(CheckTargetRules(model, target, settings));
  notes = TargetNotes(model, target, settings);
  if (target.edge_tpu)
    notes.push_back("Compile it for the chip: edgetpu_compiler -s " + ShellQuoted(Absolute(path)));
  ASSIGN_OR_RETURN(const IntegerModel integer,
                   MakeIntegerModel(model, {target, job.quantization()}, checkpoint.tensors,
                                    std::max(settings.batch(), 1)));
  const DType io = IoType(settings, target);
  ASSIGN_OR_RETURN(Exported exported, target.qdq ? ExportQdq(model, checkpoint.tensors, integer,
                                                             target, io, settings.batch())
                                                 : ExportTflite(integer, io));
  std::set<std::string> float_layers;
  for (const Node& node : model.nodes()) {
    if (IsLeftInFloat(node)) float_layers.insert(node.layer);
  }
  RETURN_IF_ERROR(target.qdq ? CheckQdq(exported.bytes, target, float_layers)
                             : CheckTflite(exported.bytes, target));
  return exported;
}

// Null unless the file is a description that octavo wrote.
Json ReadDescription(const Path& path) {
  const absl::StatusOr<MappedFile> file = MappedFile::Open(path);
  const Json json =
      file.ok() ? Json::parse(file->bytes(), nullptr, /*allow_exceptions=*/false) : Json();
  return json.contains("producer") && json["producer"] == kProducer ? json : Json();
}

}  // namespace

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
  return absl::OkStatus();
}

absl::StatusOr<ExportResult> ExportModel(const Checkpoint& checkpoint, const Path& path) {
  ASSIGN_OR_RETURN(const Graph model, ModelFromProto(checkpoint.manifest.graph()));
  RETURN_IF_ERROR(CheckExportable(model, checkpoint.manifest.job()));
  RETURN_IF_ERROR(CheckDescriptionIsFree(path));
  std::vector<std::string> notes;
  ASSIGN_OR_RETURN(const Exported exported, checkpoint.manifest.quantized()
                                                ? ExportInteger(checkpoint, model, path, notes)
                                                : ExportFloat(checkpoint, model, path));
  RETURN_IF_ERROR(WriteFile(path, exported.bytes));
  RETURN_IF_ERROR(WriteFile(DescriptionPath(path),
                            JsonText(Describe(checkpoint.manifest, model, exported), 2)));
  return ExportResult{std::ssize(exported.bytes), notes};
}

Path DescriptionPath(Path path) { return path.replace_extension(".json"); }

std::string DescribedExtension(const Path& description) {
  const Json name = ReadDescription(description)["target"];
  const absl::StatusOr<Target> target = FindTarget(name.is_string() ? name.get<std::string>() : "");
  return target.ok() ? target->extension() : "";
}

absl::Status CheckDescriptionIsFree(const Path& path) {
  const Path description = DescriptionPath(path);
  if (!Exists(description) || !ReadDescription(description).is_null()) return absl::OkStatus();
  return BadInput(
      "%s would be replaced by the model's description, and octavo did not write it. "
      "Move it, or export elsewhere.",
      description.string());
}

}  // namespace octavo
