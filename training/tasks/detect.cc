// Boxes around objects.
#include <bit>
#include <numeric>

#include "graph/passes/lower.h"
#include "models/anchors.h"
#include "models/model.h"
#include "models/stored_model.h"
#include "training/predictions/predictions.h"
#include "training/tasks/average_precision.h"
#include "training/tasks/detection_losses.h"
#include "training/tasks/task.h"
#include "worker/executor.h"

namespace octavo {
namespace {

class Detect final : public Task {
 public:
  explicit Detect(const pb::Manifest& manifest)
      : spec_(AnchorsOf(manifest.job().model())),
        names_(manifest.classes().begin(), manifest.classes().end()),
        classes_(manifest.classes_size()) {
    const pb::Loss::Detection& loss = manifest.job().train().loss().detection();
    most_boxes_ = loss.max_boxes();
    settings_ = {loss.alpha(),          loss.gamma(),     loss.box_weight(), loss.match_iou(),
                 loss.background_iou(), loss.min_score(), loss.nms_iou()};
    const absl::StatusOr<ModelGraph> model = ModelFromProto(manifest.graph());
    if (model.ok()) per_level_ = OutputsPerLevel(*model);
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
    const Values inputs = Gathered(step, outputs);
    step.SetLayer(kSuppressionLayer);
    Values scored = outputs;
    scored.push_back(step.Emit(
        has_cells() ? "suppress_cells" : "suppress", inputs,
        {DType::kFloat32, {step.shape(outputs[0])[0], most_boxes_, DetectionRow::kFloats}},
        settings_));
    return scored;
  }

  ValueId Loss(StepGraph& step, const Values& outputs, const Shape& label) const override {
    const ValueId labels = step.Named(
        Role::kInput, kLabels, {DType::kInt32, {step.shape(outputs[0])[0], Elements(label)}});
    return (has_cells() ? EmitCellLoss : EmitAnchorLoss)(step, Gathered(step, outputs), labels,
                                                         settings_);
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
  bool has_cells() const { return per_level_ == 3; }

  using Record = std::array<int64_t, 3>;

  // A step that trains on crops has fewer places than the model, at the same strides.
  ValueId Anchors(StepGraph& step, const Values& outputs) const {
    std::vector<AnchorLevel> levels = levels_;
    for (size_t i = 0; i < levels.size(); ++i) {
      levels[i].rows = step.shape(outputs[per_level_ * i])[1];
      levels[i].columns = step.shape(outputs[per_level_ * i])[2];
    }
    const std::vector<Box> boxes = AllAnchors(levels);
    return step.Constant(
        Tensor({DType::kInt32, {std::ssize(boxes), sizeof(Box) / 4}}, boxes.data()));
  }

  // For each kind of output, those of all levels as one row for each sample; and then the anchors.
  Values Gathered(StepGraph& step, const Values& outputs) const {
    const int64_t samples = step.shape(outputs[0])[0];
    Values kinds;
    for (size_t kind = 0; kind < per_level_; ++kind) {
      Values rows;
      int64_t width = 0;
      for (size_t i = kind; i < outputs.size(); i += per_level_) {
        rows.push_back(
            step.View(outputs[i], {samples, Elements(SampleShape(step.shape(outputs[i])))}));
        width += step.type(rows.back()).columns();
      }
      kinds.push_back(rows.size() == 1
                          ? rows[0]
                          : step.Emit("concat", rows, {DType::kFloat32, {samples, width}}));
    }
    kinds.push_back(Anchors(step, outputs));
    return kinds;
  }

  double LossOf(const SampleOutputs& outputs, const BoxLabel& label) const {
    OutputRows rows(per_level_);
    for (size_t i = 0; i + 1 < outputs.size(); ++i)
      rows[i % per_level_].insert(rows[i % per_level_].end(), outputs[i].begin(), outputs[i].end());
    return (has_cells() ? CellLossOf : AnchorLossOf)(rows, label, anchors_, settings_);
  }

  size_t per_level_ = 2;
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
