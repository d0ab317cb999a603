#include "formats/description.h"

#include "base/mask_values.h"
#include "formats/checkpoint.h"
#include "formats/detection_description.h"
#include "formats/port_options.h"
#include "formats/units.h"
#include "quant/targets/target.h"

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
                    {"dtype", real                               ? "float32"
                              : port.type.dtype == DType::kInt64 ? "int64"
                              : port.type.dtype == DType::kInt32 ? "int32"
                              : port.type.dtype == DType::kInt16 ? "int16"
                              : port.type.dtype == DType::kInt8  ? "int8"
                                                                 : "uint8"},
                    {"scale", port.scale == 0 ? Json() : Json(port.scale)},
                    {"zero_point", port.scale == 0 ? Json() : Json(port.zero_point)}});
    if (!port.signature.empty()) list.back()["signature"] = port.signature;
  }
  return list;
}

Json ToJson(const Normalization& normalization) {
  return {{"divide_by", normalization.divide_by},
          {"mean", normalization.units.means},
          {"std", normalization.units.deviations}};
}

}  // namespace

Json DescribeExport(const pb::Manifest& manifest, const ModelGraph& model,
                    const Exported& exported) {
  Json json = {{"format_version", 1},
               {"producer", kProducer},
               {"target", manifest.quantized() ? manifest.job().target() : "float"},
               {"inputs", ToJson(exported.inputs)},
               {"outputs", ToJson(exported.outputs)},
               {"preprocessing", DescribePreprocessing(manifest)},
               {"classes", manifest.classes()}};
  const pb::Preprocessing& p = manifest.preprocessing();
  const bool has_colours = std::ranges::any_of(p.mask_values(), IsColourValue);
  for (const int32_t value : p.mask_values())
    json["mask_values"].push_back(has_colours ? Json(RgbOf(value)) : Json(value));
  if (!p.category_ids().empty()) json["detection"] = DescribeDetection(manifest, model, exported);
  if (manifest.sigmoid_outputs() || (!p.target_shape().empty() && p.target_means().empty()))
    json["activation"] = "sigmoid";
  if (p.has_label_mean()) {
    json["regression"] = {{"mean", p.label_mean()}, {"std", p.label_std()}};
  } else if (const std::optional<Units> units = UnitsOf(manifest)) {
    json["regression"] = {{"mean", units->means}, {"std", units->deviations}};
    if (!p.target_columns().empty()) json["regression"]["columns"] = p.target_columns();
  }
  if (manifest.job().export_().preprocess()) {
    json["preprocessing"].update(ToJson(Normalization()));
    if (json.contains("regression"))
      json["regression"].update(p.has_label_mean() ? Json({{"mean", 0.0}, {"std", 1.0}})
                                                   : Json({{"mean", {0.0}}, {"std", {1.0}}}));
  }
  return json;
}

Describer DescriberOf(const pb::Manifest& manifest, const ModelGraph& model) {
  return [&](const Exported& exported) {
    return JsonText(DescribeExport(manifest, model, exported), 2);
  };
}

std::string PlainNameOfOutput(const ModelGraph& model, size_t index) {
  const ValueId id = model.outputs()[index];
  return model.value(id).name.empty() && model.outputs().size() > 1 ? absl::StrCat("output_", index)
                                                                    : model.NameOfOutput(id);
}

pb::Data FramingOf(const pb::Manifest& manifest) {
  const pb::Data& data = manifest.job().data();
  const pb::Preprocessing& learned = manifest.preprocessing();
  const bool is_stated = data.has_resize() || data.letterbox();
  pb::Data framing;
  if (const int resize = is_stated ? data.resize() : learned.inherited_resize(); resize > 0)
    framing.set_resize(resize);
  if (is_stated ? data.letterbox() : learned.inherited_letterbox()) framing.set_letterbox(true);
  return framing;
}

Json DescribePreprocessing(const pb::Manifest& manifest) {
  const pb::Preprocessing& p = manifest.preprocessing();
  Json json = ToJson(NormalizationOf(manifest));
  const pb::Data& data = manifest.job().data();
  const pb::Data framing = FramingOf(manifest);
  if (framing.has_resize()) json["resize"] = framing.resize();
  if (framing.letterbox()) json["letterbox"] = true;
  if (!p.columns().empty()) json["columns"] = p.columns();
  for (const pb::Preprocessing::Categories& text : p.categories())
    json["categories"][text.column()] = text.values();
  if (data.train().csv().has_window()) json["window"] = data.train().csv().window().rows();
  const pb::Source::Csv::Fill& fill = data.train().csv().fill();
  if (fill.has_method()) json["fill"] = p.column_means();
  if (fill.has_value()) json["fill"] = {fill.value()};
  return json;
}

Path DescriptionPath(Path path) { return path.replace_extension(".json"); }

Json ReadDescription(const Path& path) {
  const absl::StatusOr<MappedFile> file = MappedFile::Open(path);
  const Json json = file.ok() ? ParseJsonOrNull(file->bytes()) : Json();
  return json.contains("producer") && json["producer"] == kProducer ? json : Json();
}

absl::Status CheckDescribesNoOther(const Path& path) {
  const Path description = DescriptionPath(path);
  const bool is_float = ReadDescription(description)["target"] == "float";
  const Path other =
      Path(path).replace_extension(is_float ? ".onnx" : DescribedExtension(description));
  if (other == path || !other.has_extension() || !Exists(other)) return absl::OkStatus();
  return BadInput("%s describes %s, and would be replaced. Export under another name than '%s'.",
                  description.string(), other.string(), path.stem().string());
}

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
