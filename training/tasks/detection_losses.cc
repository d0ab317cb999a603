#include "training/tasks/detection_losses.h"

#include "graph/ops/losses.h"
#include "kernels/cpu/anchor_ops.h"
#include "kernels/cpu/cell_assignment.h"
#include "kernels/portable/losses/cells.h"

namespace octavo {
namespace {

// Each anchor's class, each sample's weight, the wanted offsets, and any `more`.
Values EmitMatching(StepGraph& step, const char* kernel, const Values& inputs, const Values& rows,
                    Attributes attributes, std::vector<TensorType> more = {}) {
  const int64_t samples = step.shape(rows[0])[0];
  more.insert(more.begin(), {{DType::kInt32, {samples, step.shape(rows.back())[0]}},
                             Floats(samples),
                             step.type(rows[0])});
  const std::string layer = step.layer();
  step.SetLayer(kMatchingLayer);
  Values wanted = step.EmitAll(kernel, inputs, more, std::move(attributes));
  step.SetLayer(layer);
  return wanted;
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

ValueId EmitAnchorLoss(StepGraph& step, const Values& rows, ValueId labels,
                       const DetectionAttrs& settings) {
  const Values wanted = EmitMatching(step, "match_anchors", {labels, rows[2]}, rows, settings);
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

double AnchorLossOf(const OutputRows& rows, const BoxLabel& label, std::span<const Box> anchors,
                    const DetectionAttrs& settings) {
  std::vector<int32_t> classes(anchors.size());
  std::vector<float> wanted(4 * anchors.size());
  const float weight = MatchAnchors(label, anchors, settings, classes.data(), wanted.data());
  const portable::Focal focal(settings);
  const auto count = static_cast<int32_t>(rows[1].size() / anchors.size());
  double of_classes = 0, of_boxes = 0;
  for (size_t i = 0; i < anchors.size(); ++i) {
    for (int32_t c = 0; classes[i] != portable::kIgnored && c < count; ++c)
      of_classes += focal.Of(rows[1][i * count + c], c == classes[i]).first;
    for (size_t k = 4 * i; classes[i] >= 0 && k < 4 * i + 4; ++k)
      of_boxes += portable::SmoothL1(rows[0][k] - wanted[k]);
  }
  return (of_classes + of_boxes * settings.box_weight) * weight;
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
