// Boxes around objects and their masks, by a model of two stages: see models/regions.h.
#include "base/runs.h"
#include "kernels/cpu/anchor_ops.h"
#include "kernels/cpu/region_matching.h"
#include "kernels/portable/losses/cells.h"
#include "models/anchors.h"
#include "models/regions.h"
#include "models/stored_model.h"
#include "training/predictions/predictions.h"
#include "training/tasks/average_precision.h"
#include "training/tasks/detection_losses.h"
#include "training/tasks/task.h"
#include "worker/executor.h"

namespace octavo {
namespace {

static_assert(std::string_view(kTrueObjects) == kLabels);

// Its loss is the sum of three: of the proposals, of the boxes and classes, and of the masks.
class DetectWithMasks final : public Task {
 public:
  explicit DetectWithMasks(const pb::Manifest& manifest)
      : names_(manifest.classes().begin(), manifest.classes().end()),
        classes_(manifest.classes_size()),
        of_anchors_(SettingsOf(manifest.job().train().loss().detection())),
        of_regions_(of_anchors_),
        model_(ModelFromProto(manifest.graph()).value_or(ModelGraph())) {
    // Regions are sampled, so background does not swamp them, and their loss is not focal.
    of_regions_.alpha = 0.5;
    of_regions_.gamma = 0;
    if (HasRegions(model_)) anchors_ = AnchorsOfProposals(model_, *FirstNodeOf(model_, "propose"));
  }

  LabelKind labels() const override { return LabelKind::kBoxes; }
  int64_t HeadOutputs() const override { return classes_; }
  std::vector<std::string> OwnLayers() const override { return {kMatchingLayer}; }
  absl::Status CheckModel(const ModelGraph& model) const override {
    return CheckRegionModel(model, classes_);
  }
  absl::Status CheckCrops(const ModelGraph& model, const ModelGraph& on_crops) const override {
    return CheckBoxesStayInPlace(model, on_crops);
  }

  void AddLabelsForModel(StepGraph& step, int64_t samples, const Shape& label) const override {
    AddBoxLabels(step, samples, label);
  }

  ValueId Loss(StepGraph& step, const Values& all, const Shape& /*label*/) const override {
    const RegionOutputs outputs(all);
    const ValueId labels = step.Find(kLabels);
    const int64_t samples = step.shape(labels)[0];
    const auto as_row = [&](ValueId x) {
      return step.View(x, {samples, step.type(x).elements() / samples});
    };
    // A step that trains on crops has fewer anchors than the model.
    Node propose = *FirstNodeOf(model_, "propose");
    propose.inputs = outputs.levels;
    Values rows = JoinedLevels(step, outputs.levels, 2);
    rows.push_back(AnchorConstant(step, AnchorsOfProposals(step, propose)));
    const ValueId of_proposals = EmitAnchorLoss(step, "match_objects", rows, labels, of_anchors_),
                  of_boxes = EmitAnchorLoss(
                      step, "match_regions",
                      {as_row(outputs.offsets), as_row(outputs.logits), outputs.proposals}, labels,
                      of_regions_),
                  of_masks = EmitMaskLoss(step, as_row(outputs.masks), outputs.detections, labels,
                                          of_regions_);
    const TensorType each = step.type(of_masks);
    return step.Emit("add", {step.Emit("add", {of_proposals, of_boxes}, each), of_masks}, each);
  }

  // Its items count each class's objects. Its records are Matches, those of masks under classes
  // that follow the real ones.
  MetricAccumulator NewAccumulator() const override {
    return MetricAccumulator(kTaskItems + classes_);
  }

  void Count(const SampleOutputs& all, const char* stored,
             MetricAccumulator& accumulator) const override {
    const auto& label = *reinterpret_cast<const BoxLabel*>(stored);
    const RegionOutputs outputs(all);
    CountSample(LossOf(outputs, label), accumulator);
    CountObjects(label, accumulator);
    const std::vector<Detection> found = DetectionsIn(label.frame, outputs.detections);
    RecordMatches(Judge(label, found), accumulator);
    const std::vector<PixelRuns> masks =
        MasksIn(label.frame, found, outputs.detections, outputs.masks);
    std::vector<Match> matches = Judge(label, found, [&](size_t detection, size_t object) {
      const RunsView truth = MaskOf(label, static_cast<int64_t>(object));
      const int64_t shared = SharedPixels(masks[detection], truth);
      if (shared == 0) return 0.0;
      const bool is_crowd = label.annotations()[object].crowd;
      return Ratio(shared, PixelsIn(masks[detection]) + (is_crowd ? 0 : PixelsIn(truth) - shared));
    });
    for (Match& match : matches) match.label += classes_;
    RecordMatches(matches, accumulator);
  }

  pb::Score Score(const MetricAccumulator& accumulator) const override {
    const AveragePrecisions of_boxes = RecordedPrecisions(accumulator, classes_),
                            of_masks = RecordedPrecisions(accumulator, classes_, classes_);
    pb::Score score = BasicScore(accumulator);
    AddMeanPrecisions("mask_", of_masks, score);
    AddMeanPrecisions("", of_boxes, score);
    for (int32_t c = 0; c < classes_; ++c) {
      auto& of_class = AddClass(names_[c], accumulator[kTaskItems + c], score);
      AddMetric("mask_ap", of_masks.by_class[c], of_class);
      AddMetric("ap", of_boxes.by_class[c], of_class);
    }
    return score;
  }

  absl::StatusOr<std::unique_ptr<Predictions>> BeginAnswers(
      const Path& path, const Predictor& predictor, const Dataset& samples,
      const PredictionOptions& /*options*/) const override {
    return BeginBoxes(path, predictor, samples);
  }

 private:
  // On the model's own proposals and detections, where a step has sampled regions.
  double LossOf(const RegionOutputs<std::span<const float>>& outputs, const BoxLabel& label) const {
    const OutputRows rows = RowsOfLevels(outputs.levels, 2);
    Matching of_anchors(anchors_.size());
    of_anchors.weight = MatchAnchors(label, anchors_, of_anchors_, of_anchors.classes.data(),
                                     of_anchors.offsets.data());
    AsOneClass(of_anchors.classes);

    const std::span proposals = DetectionRow::AllIn(outputs.proposals);
    Matching of_regions(proposals.size());
    of_regions.weight = MatchRegions(label, proposals, of_regions_, of_regions.classes.data(),
                                     of_regions.offsets.data());

    std::vector<int32_t> cells(outputs.masks.size());
    const float weight =
        MatchMasks(label, DetectionRow::AllIn(outputs.detections), of_regions_, cells);
    double of_masks = 0;
    for (int64_t i = 0; i < std::ssize(cells); ++i)
      of_masks += portable::ObjectnessTerm::At(i, 1, outputs.masks.data(), cells.data(), {}).first;
    return of_anchors.LossOf(rows[0], rows[1], of_anchors_) +
           of_regions.LossOf(outputs.offsets, outputs.logits, of_regions_) + weight * of_masks;
  }

  std::vector<std::string> names_;
  int32_t classes_;
  DetectionAttrs of_anchors_, of_regions_;
  ModelGraph model_;
  std::vector<Box> anchors_;
};

}  // namespace

std::unique_ptr<Task> NewDetectWithMasks(const pb::Manifest& manifest) {
  return std::make_unique<DetectWithMasks>(manifest);
}

}  // namespace octavo
