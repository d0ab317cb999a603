// Boxes around objects. A sample's loss is the sum over its anchors, divided by the number that
// have an object.
#include <bit>
#include <numeric>

#include "graph/passes/lower.h"
#include "kernels/cpu/anchor_ops.h"
#include "kernels/portable/losses/detection.h"
#include "models/anchors.h"
#include "models/model.h"
#include "models/stored_model.h"
#include "training/predictions/predictions.h"
#include "training/tasks/average_precision.h"
#include "training/tasks/task.h"
#include "worker/executor.h"

namespace octavo {
namespace {

// The layers of a step that hold a detector's host-only ops.
constexpr char kMatchingLayer[] = "matching", kSuppressionLayer[] = "suppression";

// The outputs `first`, `first + 2` and so on, as one row for each sample.
ValueId EveryOther(StepGraph& step, const Values& outputs, size_t first) {
  const int64_t samples = step.shape(outputs[0])[0];
  Values rows;
  int64_t width = 0;
  for (size_t i = first; i < outputs.size(); i += 2) {
    rows.push_back(step.View(outputs[i], {samples, Elements(SampleShape(step.shape(outputs[i])))}));
    width += step.type(rows.back()).columns();
  }
  return rows.size() == 1 ? rows[0]
                          : step.Emit("concat", rows, {DType::kFloat32, {samples, width}});
}

class Detect final : public Task {
 public:
  explicit Detect(const pb::Manifest& manifest)
      : spec_(manifest.job().model().anchors()),
        names_(manifest.classes().begin(), manifest.classes().end()),
        classes_(manifest.classes_size()) {
    const pb::Loss::Detection& loss = manifest.job().train().loss().detection();
    most_boxes_ = loss.max_boxes();
    settings_ = {loss.alpha(),          loss.gamma(),     loss.box_weight(), loss.match_iou(),
                 loss.background_iou(), loss.min_score(), loss.nms_iou()};
    const absl::StatusOr<ModelGraph> model = ModelFromProto(manifest.graph());
    if (model.ok() && CheckModel(*model).ok()) levels_ = AnchorLevels(*model, spec_);
    anchors_ = AllAnchors(levels_);
  }

  LabelKind labels() const override { return LabelKind::kBoxes; }
  int64_t HeadOutputs() const override { return classes_ * OutputsPerClass(); }
  int64_t OutputsPerClass() const override { return AnchorsPerPlace(spec_); }
  std::vector<std::string> OwnLayers() const override {
    return {kMatchingLayer, kSuppressionLayer};
  }

  absl::Status CheckModel(const ModelGraph& model) const override {
    return CheckDetector(model, spec_, classes_);
  }

  absl::Status CheckCrops(const ModelGraph& model, const ModelGraph& on_crops) const override {
    const std::string layer = LayerThatShifts(model, on_crops);
    if (layer.empty()) return absl::OkStatus();
    return BadInput(
        "data.augment gives samples of %s, which layer %s pads otherwise than those of %s, so "
        "boxes would be learned out of place. Give its padding in pixels, or make both sizes "
        "multiples of the model's largest stride.",
        ToString(InputShape(on_crops)), layer, ToString(InputShape(model)));
  }

  Values Scored(StepGraph& step, const Values& outputs) const override {
    const ValueId offsets = EveryOther(step, outputs, 0), logits = EveryOther(step, outputs, 1);
    step.SetLayer(kSuppressionLayer);
    Values scored = outputs;
    scored.push_back(step.Emit(
        "suppress", {offsets, logits, Anchors(step, outputs)},
        {DType::kFloat32, {step.shape(logits)[0], most_boxes_, DetectionRow::kFloats}}, settings_));
    return scored;
  }

  ValueId Loss(StepGraph& step, const Values& outputs, const Shape& label) const override {
    const ValueId offsets = EveryOther(step, outputs, 0), logits = EveryOther(step, outputs, 1),
                  anchors = Anchors(step, outputs);
    const int64_t samples = step.shape(logits)[0];
    const std::string layer = step.layer();
    step.SetLayer(kMatchingLayer);
    const Values wanted = step.EmitAll(
        "match_anchors",
        {step.Named(Role::kInput, kLabels, {DType::kInt32, {samples, Elements(label)}}), anchors},
        {{DType::kInt32, {samples, step.shape(anchors)[0]}}, Floats(samples), step.type(offsets)},
        settings_);
    step.SetLayer(layer);
    return step.Emit(
        "add",
        {step.Emit("focal_loss", {logits, wanted[0], wanted[1]}, Floats(samples), settings_),
         step.Emit("box_loss", {offsets, wanted[0], wanted[1], wanted[2]}, Floats(samples),
                   settings_)},
        Floats(samples));
  }

  // Its items count each class's objects, and its records are Matches.
  MetricAccumulator NewAccumulator() const override {
    return MetricAccumulator(kTaskItems + classes_);
  }

  void Count(const SampleOutputs& outputs, const char* stored,
             MetricAccumulator& accumulator) const override {
    const auto& label = *reinterpret_cast<const BoxLabel*>(stored);
    CountSample(LossOf(outputs, label), accumulator);
    for (const Annotation& object : label.annotations())
      accumulator[kTaskItems + object.label] += object.crowd ? 0 : 1;
    for (const Match& match : Judge(label, DetectionsIn(label.frame, outputs.back()))) {
      const auto record = std::bit_cast<Record>(match);
      accumulator.insert(accumulator.end(), record.begin(), record.end());
    }
  }

  pb::Score Score(const MetricAccumulator& accumulator) const override {
    std::vector<Match> matches;
    for (size_t at = kTaskItems + classes_; at < accumulator.size(); at += Record().size())
      matches.push_back(
          std::bit_cast<Match>(Record{accumulator[at], accumulator[at + 1], accumulator[at + 2]}));
    const auto [means, by_class] = MeanAveragePrecisions(
        std::move(matches), std::span(accumulator).subspan(kTaskItems, classes_));
    pb::Score score = BasicScore(accumulator);
    AddMetric("map", std::accumulate(means.begin(), means.end(), 0.0) / kOverlapLevels, score);
    AddMetric("map50", means[0], score);
    for (int32_t c = 0; c < classes_; ++c)
      AddMetric("ap", by_class[c], AddClass(names_[c], accumulator[kTaskItems + c], score));
    return score;
  }

  absl::StatusOr<std::unique_ptr<Predictions>> BeginAnswers(
      const Path& path, const Predictor& predictor, const Dataset& samples,
      const PredictionOptions& /*options*/) const override {
    return BeginBoxes(path, predictor, samples);
  }

 private:
  using Record = std::array<int64_t, 3>;

  // A step that trains on crops has fewer places than the model, at the same strides.
  ValueId Anchors(StepGraph& step, const Values& outputs) const {
    std::vector<AnchorLevel> levels = levels_;
    for (size_t i = 0; i < levels.size(); ++i) {
      levels[i].rows = step.shape(outputs[2 * i])[1];
      levels[i].columns = step.shape(outputs[2 * i])[2];
    }
    const std::vector<Box> boxes = AllAnchors(levels);
    return step.Constant(
        Tensor({DType::kInt32, {std::ssize(boxes), sizeof(Box) / 4}}, boxes.data()));
  }

  double LossOf(const SampleOutputs& outputs, const BoxLabel& label) const {
    std::vector<int32_t> classes(anchors_.size());
    std::vector<float> wanted(4 * anchors_.size());
    const float weight = MatchAnchors(label, anchors_, settings_, classes.data(), wanted.data());
    const portable::Focal focal(settings_);
    double of_classes = 0, of_boxes = 0;
    for (size_t level = 0, anchor = 0; level + 1 < outputs.size(); level += 2) {
      for (size_t i = 0; i < outputs[level].size() / 4; ++i, ++anchor) {
        for (int32_t c = 0; classes[anchor] != portable::kIgnored && c < classes_; ++c)
          of_classes += focal.Of(outputs[level + 1][i * classes_ + c], c == classes[anchor]).first;
        for (size_t k = 0; classes[anchor] >= 0 && k < 4; ++k)
          of_boxes += portable::SmoothL1(outputs[level][4 * i + k] - wanted[4 * anchor + k]);
      }
    }
    return (of_classes + of_boxes * settings_.box_weight) * weight;
  }

  pb::Model::Anchors spec_;
  std::vector<std::string> names_;
  int32_t classes_;
  int64_t most_boxes_;
  DetectionAttrs settings_;
  std::vector<AnchorLevel> levels_;
  std::vector<Box> anchors_;
};

}  // namespace

std::unique_ptr<Task> NewDetect(const pb::Manifest& manifest) {
  return std::make_unique<Detect>(manifest);
}

}  // namespace octavo
