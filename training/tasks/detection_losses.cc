#include "training/tasks/detection_losses.h"

#include "data/loader.h"
#include "graph/ops/losses.h"
#include "kernels/cpu/anchor_ops.h"
#include "kernels/cpu/cell_assignment.h"
#include "kernels/portable/losses/cells.h"

namespace octavo {
namespace {

Values InMatchingLayer(StepGraph& step, const char* kernel, const Values& inputs,
                       const std::vector<TensorType>& outputs, Attributes attributes) {
  const std::string layer = step.layer();
  step.SetLayer(kMatchingLayer);
  Values wanted = step.EmitAll(kernel, inputs, outputs, std::move(attributes));
  step.SetLayer(layer);
  return wanted;
}

// Each anchor's class, each sample's weight, the wanted offsets, and any `more`.
Values EmitMatching(StepGraph& step, const char* kernel, const Values& inputs, const Values& rows,
                    Attributes attributes, std::vector<TensorType> more = {}) {
  const TensorType offsets = step.type(rows[0]);
  const int64_t samples = offsets.rows();
  more.insert(more.begin(),
              {{DType::kInt32, {samples, offsets.columns() / 4}}, Floats(samples), offsets});
  return InMatchingLayer(step, kernel, inputs, more, std::move(attributes));
}

template <class Term>
double SumOfTerm(const std::vector<float>& x, const std::vector<int32_t>& classes,
                 const std::vector<float>& wanted) {
  double sum = 0;
  for (int64_t i = 0; i < std::ssize(x); ++i)
    sum += Term::At(i, std::ssize(x) / std::ssize(classes), x.data(), classes.data(), wanted.data())
               .first;
  return sum;
}

}  // namespace

DetectionAttrs SettingsOf(const pb::Loss::Detection& loss) {
  return {loss.alpha(),          loss.gamma(),     loss.box_weight(), loss.match_iou(),
          loss.background_iou(), loss.min_score(), loss.nms_iou()};
}

ValueId AddBoxLabels(StepGraph& step, int64_t samples, const Shape& label) {
  return step.Named(Role::kInput, kLabels, {DType::kInt32, {samples, Elements(label)}});
}

ValueId EmitAnchorLoss(StepGraph& step, const char* matching, const Values& rows, ValueId labels,
                       const DetectionAttrs& settings) {
  const Values wanted = EmitMatching(step, matching, {labels, rows[2]}, rows, settings);
  const TensorType each = step.type(wanted[1]);
  return step.Emit(
      "add",
      {step.Emit("focal_loss", {rows[1], wanted[0], wanted[1]}, each, settings),
       step.Emit("box_loss", {rows[0], wanted[0], wanted[1], wanted[2]}, each, settings)},
      each);
}

ValueId EmitCellLoss(StepGraph& step, const Values& rows, ValueId labels,
                     const DetectionAttrs& settings) {
  const Values wanted =
      EmitMatching(step, "assign_cells", {labels, rows[0], rows[1], rows[2], rows[3]}, rows, {},
                   {step.type(rows[1])});
  const TensorType each = step.type(wanted[1]);
  const auto loss = [&](const char* kernel, ValueId outputs, ValueId target) {
    return step.Emit(kernel, {outputs, wanted[0], wanted[1], target}, each);
  };
  const ValueId of_scores = step.Emit(
      "add",
      {loss("objectness_loss", rows[1], wanted[3]), loss("cell_class_loss", rows[2], wanted[3])},
      each);
  return step.Emit("add",
                   {of_scores, ScaleLosses(step, loss("cell_box_loss", rows[0], wanted[2]),
                                           settings.box_weight)},
                   each);
}

ValueId EmitMaskLoss(StepGraph& step, ValueId logits, ValueId regions, ValueId labels,
                     const DetectionAttrs& settings) {
  const TensorType each = Floats(step.shape(logits)[0]);
  const Values wanted = InMatchingLayer(step, "match_masks", {labels, regions},
                                        {step.type(logits).As(DType::kInt32), each}, settings);
  // A cell of a mask is an object or not, as one of YOLOX's grid is. The last input is not read.
  return step.Emit("objectness_loss", {logits, wanted[0], wanted[1], wanted[1]}, each);
}

double Matching::LossOf(std::span<const float> given_offsets, std::span<const float> logits,
                        const DetectionAttrs& settings) const {
  const portable::Focal focal(settings);
  const auto count = static_cast<int32_t>(logits.size() / classes.size());
  double of_classes = 0, of_boxes = 0;
  for (size_t i = 0; i < classes.size(); ++i) {
    for (int32_t c = 0; classes[i] != portable::kIgnored && c < count; ++c)
      of_classes += focal.Of(logits[i * count + c], c == classes[i]).first;
    for (size_t k = 4 * i; classes[i] >= 0 && k < 4 * i + 4; ++k)
      of_boxes += portable::SmoothL1(given_offsets[k] - offsets[k]);
  }
  return (of_classes + of_boxes * settings.box_weight) * weight;
}

OutputRows RowsOfLevels(std::span<const std::span<const float>> outputs, size_t per_level) {
  OutputRows rows(per_level);
  for (size_t i = 0; i < outputs.size(); ++i)
    rows[i % per_level].insert(rows[i % per_level].end(), outputs[i].begin(), outputs[i].end());
  return rows;
}

double AnchorLossOf(const OutputRows& rows, const BoxLabel& label, std::span<const Box> anchors,
                    const DetectionAttrs& settings) {
  Matching wanted(anchors.size());
  wanted.weight =
      MatchAnchors(label, anchors, settings, wanted.classes.data(), wanted.offsets.data());
  return wanted.LossOf(rows[0], rows[1], settings);
}

double CellLossOf(const OutputRows& rows, const BoxLabel& label, std::span<const Box> anchors,
                  const DetectionAttrs& settings) {
  std::vector<int32_t> classes(anchors.size());
  std::vector<float> wanted(4 * anchors.size()), ious(anchors.size());
  const float weight = AssignCells(
      label, anchors,
      {rows[0].data(), rows[1].data(), rows[2].data(), std::ssize(rows[2]) / std::ssize(anchors)},
      {classes.data(), wanted.data(), ious.data()});
  return weight *
         (SumOfTerm<portable::ObjectnessTerm>(rows[1], classes, ious) +
          SumOfTerm<portable::CellClassTerm>(rows[2], classes, ious) +
          SumOfTerm<portable::CellBoxTerm>(rows[0], classes, wanted) * settings.box_weight);
}

}  // namespace octavo
