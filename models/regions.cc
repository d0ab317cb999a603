#include "models/regions.h"

#include "graph/ops/op.h"
#include "models/model.h"

namespace octavo {
namespace {

// For the boxes and for the masks, from the same levels, which only layers without regions make.
bool CropsTwice(const ModelGraph& model) {
  std::vector<std::string> ops;
  std::set<ValueId> read;
  for (const Node& node : model.nodes()) {
    if (DefOf(node).quant != QuantRule::kOnRegions) continue;
    ops.push_back(node.op);
    for (const ValueId id : node.inputs) {
      if (model.value(id).producer < 0) return false;
      if (DefOf(model.producer(id)).quant != QuantRule::kOnRegions) read.insert(id);
    }
  }
  if (ops != std::vector<std::string>{"propose", "crop_regions", "by_sample", "by_sample",
                                      "select_regions", "crop_regions", "by_sample"})
    return false;
  constexpr size_t kOfHeads = 3;
  return read.size() == FirstNodeOf(model, "propose")->inputs.size() +
                            FirstNodeOf(model, "crop_regions")->inputs.size() - 1 + kOfHeads;
}

}  // namespace

absl::Status CheckRegionModel(const ModelGraph& model, int64_t classes) {
  const Node *propose = FirstNodeOf(model, "propose"),
             *select = FirstNodeOf(model, "select_regions");
  if (select != nullptr && CropsTwice(model) &&
      model.outputs().size() == propose->inputs.size() + RegionOutputs<ValueId>::kOthers) {
    const RegionOutputs outputs(model.outputs());
    const Node& masks = model.producer(outputs.masks);
    if (outputs.levels == propose->inputs && outputs.proposals == propose->outputs[0] &&
        select->inputs == Values{outputs.offsets, outputs.logits, outputs.proposals} &&
        outputs.detections == select->outputs[0] && masks.op == "by_sample" &&
        masks.inputs[1] == outputs.detections && model.type(outputs.logits).columns() == classes)
      return absl::OkStatus();
  }
  return BadInput(
      "model has proposals, but not the outputs of mask_rcnn for its classes. Remove model.outputs "
      "and model.cut, or cut it before the proposals.");
}

absl::StatusOr<ModelGraph> WithSettings(ModelGraph model, const pb::Loss::Detection& loss) {
  for (int i = 0; i < std::ssize(model.nodes()); ++i) {
    Node node = model.nodes()[i];
    if (!ChoosesRegions(node)) continue;
    auto settings = node.attrs<DetectionAttrs>();
    auto counts = node.attrs<RegionCountAttrs>();
    if (node.op == "propose") {
      settings.match_iou = loss.match_iou();
    } else {
      settings = {.min_score = loss.min_score(), .nms_iou = loss.nms_iou()};
      counts.count = loss.max_boxes();
    }
    node.attributes = node.attributes.With(settings).With(counts);
    model.Replace(i, std::move(node));
  }
  return WithInput(model, InputShape(model));
}

Values AnswersOf(const ModelGraph& model) {
  if (!HasRegions(model)) return model.outputs();
  const RegionOutputs outputs(model.outputs());
  return {outputs.detections, outputs.masks};
}

}  // namespace octavo
