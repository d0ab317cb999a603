#include "models/regions.h"

#include "graph/ops/op.h"
#include "models/model.h"

namespace octavo {

absl::Status CheckRegionModel(const ModelGraph& model, int64_t classes) {
  const Node *propose = FirstNodeOf(model, "propose"),
             *select = FirstNodeOf(model, "select_regions");
  if (select != nullptr &&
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
