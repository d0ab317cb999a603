// Boxes around objects, by a model of one stage.
#include "graph/ops/losses.h"
#include "graph/ops/regions.h"
#include "models/anchors.h"
#include "models/box_coding.h"
#include "models/stored_model.h"
#include "training/predictions/predictions.h"
#include "training/tasks/average_precision.h"
#include "training/tasks/detection_losses.h"
#include "training/tasks/task.h"

namespace octavo {
namespace {

// A model that was imported with a coding of its own has no loss here, and learns from a teacher.
class Detect final : public Task {
 public:
  explicit Detect(const pb::Manifest& manifest)
      : spec_(AnchorsOf(manifest.job().model())),
        coding_(manifest.box_coding()),
        names_(manifest.classes().begin(), manifest.classes().end()),
        classes_(manifest.classes_size()),
        most_boxes_(manifest.job().train().loss().detection().max_boxes()),
        settings_(SettingsOf(manifest.job().train().loss().detection())) {
    const absl::StatusOr<ModelGraph> model = ModelFromProto(manifest.graph());
    if (model.ok()) per_level_ = OutputsPerLevel(*model);
    if (model.ok() && !is_coded() && CheckModel(*model).ok()) levels_ = AnchorLevels(*model, spec_);
    anchors_ = AllAnchors(levels_);
  }

  LabelKind labels() const override { return LabelKind::kBoxes; }
  int64_t HeadOutputs() const override { return classes_ * AnchorsPerPlace(spec_); }
  std::vector<std::string> OwnLayers() const override {
    return {kMatchingLayer, kSuppressionLayer};
  }

  absl::Status CheckModel(const ModelGraph& model) const override {
    return is_coded() ? CheckCodedDetector(model, coding_, classes_)
                      : CheckDetector(model, spec_, classes_);
  }

  absl::Status CheckCrops(const ModelGraph& model, const ModelGraph& on_crops) const override {
    return CheckBoxesStayInPlace(model, on_crops);
  }

  Values Scored(StepGraph& step, const Values& outputs) const override {
    const Values inputs = Gathered(step, outputs);
    step.SetLayer(kSuppressionLayer);
    Values scored = outputs;
    scored.push_back(step.Emit(
        has_cells() ? "suppress_cells" : "suppress", inputs,
        {DType::kFloat32, {step.shape(outputs[0])[0], most_boxes_, DetectionRow::kFloats}},
        Attributes(settings_).With(AttributesOf(coding_))));
    return scored;
  }

  ValueId Loss(StepGraph& step, const Values& outputs, const Shape& label) const override {
    if (is_coded()) return SquaredDistance(step, outputs[0], outputs[0]);
    const ValueId labels = AddBoxLabels(step, step.shape(outputs[0])[0], label);
    const Values rows = Gathered(step, outputs);
    return has_cells() ? EmitCellLoss(step, rows, labels, settings_)
                       : EmitAnchorLoss(step, "match_anchors", rows, labels, settings_);
  }

  MetricAccumulator NewAccumulator() const override {
    return MetricAccumulator(kTaskItems + classes_);
  }

  void Count(const SampleOutputs& outputs, const char* stored,
             MetricAccumulator& accumulator) const override {
    const auto& label = *reinterpret_cast<const BoxLabel*>(stored);
    CountSample(is_coded() ? 0 : LossOf(outputs, label), accumulator);
    CountObjects(label, accumulator);
    RecordMatches(Judge(label, DetectionsIn(label.frame, outputs.back())), accumulator);
  }

  pb::Score Score(const MetricAccumulator& accumulator) const override {
    const AveragePrecisions precisions = RecordedPrecisions(accumulator, classes_);
    pb::Score score = BasicScore(accumulator);
    AddMeanPrecisions("", precisions, score);
    // So that a stage which keeps its least loss keeps its best model.
    if (is_coded()) score.set_loss(1 - score.metrics(0).value());
    for (int32_t c = 0; c < classes_; ++c)
      AddMetric("ap", precisions.by_class[c],
                AddClass(names_[c], accumulator[kTaskItems + c], score));
    return score;
  }

  absl::StatusOr<std::unique_ptr<Predictions>> BeginAnswers(
      const Path& path, const Predictor& predictor, const Dataset& samples,
      const PredictionOptions& /*options*/) const override {
    return BeginBoxes(path, predictor, samples);
  }

 private:
  bool has_cells() const { return per_level_ == 3; }
  bool is_coded() const { return !coding_.levels().empty(); }

  // A step that trains on crops has fewer places than the model, at the same strides.
  ValueId Anchors(StepGraph& step, const Values& outputs) const {
    if (is_coded()) return AnchorConstant(step, CodedAnchors(coding_, step, outputs));
    std::vector<AnchorLevel> levels = levels_;
    for (size_t i = 0; i < levels.size(); ++i) {
      levels[i].rows = step.shape(outputs[per_level_ * i])[1];
      levels[i].columns = step.shape(outputs[per_level_ * i])[2];
    }
    return AnchorConstant(step, AllAnchors(levels));
  }

  // The outputs as JoinedLevels gives them, and then the anchors.
  Values Gathered(StepGraph& step, const Values& outputs) const {
    Values kinds = JoinedLevels(step, outputs, per_level_);
    kinds.push_back(Anchors(step, outputs));
    return kinds;
  }

  double LossOf(const SampleOutputs& outputs, const BoxLabel& label) const {
    const OutputRows rows = RowsOfLevels(std::span(outputs).first(outputs.size() - 1), per_level_);
    return (has_cells() ? CellLossOf : AnchorLossOf)(rows, label, anchors_, settings_);
  }

  pb::Model::Anchors spec_;
  pb::BoxCoding coding_;
  std::vector<std::string> names_;
  int32_t classes_;
  int64_t most_boxes_;
  DetectionAttrs settings_;
  size_t per_level_ = 2;
  std::vector<AnchorLevel> levels_;
  std::vector<Box> anchors_;
};

}  // namespace

std::unique_ptr<Task> NewDetect(const pb::Manifest& manifest) {
  return std::make_unique<Detect>(manifest);
}

}  // namespace octavo
