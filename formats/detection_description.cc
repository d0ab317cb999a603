#include "formats/detection_description.h"

#include "absl/strings/ascii.h"
#include "formats/checkpoint.h"
#include "models/anchors.h"
#include "models/regions.h"

namespace octavo {
namespace {

// A level's outputs, which begin at that place among the model's.
Json DescribeLevel(const ModelGraph& model, const std::vector<Port>& outputs, size_t first,
                   size_t per_level) {
  const Shape grid = model.shape(model.outputs()[first]);
  Json json = {{"boxes", outputs[first].name},
               {"classes", outputs[first + per_level - 1].name},
               {"grid", {grid[1], grid[2]}}};
  if (per_level == 3) json["objectness"] = outputs[first + 1].name;
  return json;
}

void DescribeAnchors(const std::vector<AnchorLevel>& levels, size_t per_level,
                     const ModelGraph& model, const std::vector<Port>& outputs, Json& json) {
  constexpr double kUsualCentre = 0.5;
  for (size_t i = 0; i < levels.size(); ++i) {
    Json& level = json["levels"][i] = DescribeLevel(model, outputs, i * per_level, per_level);
    level.update({{"stride", {levels[i].row_stride, levels[i].column_stride}},
                  {"anchors", levels[i].shapes}});
    if (levels[i].centre != kUsualCentre) level["centre"] = levels[i].centre;
  }
}

void DescribeCoding(const pb::BoxCoding& coding, const ModelGraph& model,
                    const std::vector<Port>& outputs, Json& json) {
  json["coding"] = {{"corners", coding.corners()}, {"bins", coding.bins()}};
  for (int i = 0; i < coding.functions_size(); ++i)
    json["coding"]["functions"].push_back(
        absl::AsciiStrToLower(pb::BoxCoding::Function_Name(coding.functions(i))));
  const size_t per_level = OutputsPerLevel(model);
  for (size_t i = 0; const pb::BoxCoding::Level& own : coding.levels()) {
    Json& level = json["levels"][i] = DescribeLevel(model, outputs, i * per_level, per_level);
    level.update({{"stride", {own.row_stride(), own.column_stride()}},
                  {"shifts", own.shifts()},
                  {"gains", own.gains()}});
    ++i;
  }
}

// The ports are in the order in which formats/tflite/export.cc meets them.
void DescribeGraphs(const ModelGraph& model, const Exported& exported, Json& json) {
  const Node &propose = *FirstNodeOf(model, "propose"), &crop = *FirstNodeOf(model, "crop_regions");
  DescribeAnchors(LevelsOfProposals(model, propose), 2, model, exported.outputs, json);
  json["proposals"] = {{"min_score", 0},
                       {"nms_iou", propose.attrs<DetectionAttrs>().nms_iou},
                       {"max_boxes", propose.attrs<RegionCountAttrs>().count}};
  const auto attrs = crop.attrs<CropAttrs>();
  auto next = exported.outputs.begin() + std::ssize(propose.inputs);
  for (size_t i = 0; i < attrs.strides.size(); ++i)
    json["pyramid"].push_back({{"features", next++->name},
                               {"stride", attrs.strides[i]},
                               {"least_area", attrs.LeastArea(i)}});
  json["box_head"] = {
      {"crops", exported.inputs[1].name}, {"boxes", next[0].name}, {"classes", next[1].name}};
  json["mask_head"] = {{"crops", exported.inputs[2].name}, {"masks", next[2].name}};
}

}  // namespace

Json DescribeDetection(const pb::Manifest& manifest, const ModelGraph& model,
                       const Exported& exported) {
  const pb::Loss::Detection& loss = OutputLoss(manifest).detection();
  const bool has_coding = !manifest.box_coding().levels().empty(),
             is_in_parts = HasRegions(model) && exported.inputs.size() > 1;
  Json json = Json::object();
  if (is_in_parts || (!has_coding && !HasRegions(model))) {
    json["offset_scales"] =
        !is_in_parts && OutputsPerLevel(model) == 3 ? kCellScales : kOffsetScales;
    json["max_log_ratio"] = kMostLogRatio;
  }
  json.update({{"min_score", loss.min_score()},
               {"nms_iou", loss.nms_iou()},
               {"max_boxes", loss.max_boxes()}});
  for (const std::string& id : manifest.preprocessing().category_ids())
    json["category_ids"].push_back(Json::parse(id, nullptr, /*allow_exceptions=*/false));
  if (has_coding) {
    DescribeCoding(manifest.box_coding(), model, exported.outputs, json);
  } else if (!HasRegions(model)) {
    DescribeAnchors(AnchorLevels(model, AnchorsOf(manifest.job().model())), OutputsPerLevel(model),
                    model, exported.outputs, json);
  } else if (is_in_parts) {
    DescribeGraphs(model, exported, json);
  } else {
    json.update({{"detections", exported.outputs[0].name}, {"masks", exported.outputs[1].name}});
  }
  return json;
}

}  // namespace octavo
