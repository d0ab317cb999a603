// One class for each pixel. A sample's loss is the mean over its pixels that are not ignored.
#include "graph/ops/losses.h"
#include "models/model.h"
#include "training/predictions/predictions.h"
#include "training/tasks/logits.h"
#include "training/tasks/task.h"
#include "worker/executor.h"

namespace octavo {
namespace {

class Segment final : public Task {
 public:
  explicit Segment(const pb::Manifest& manifest)
      : loss_(manifest),
        dice_(manifest.job().train().loss().has_dice()),
        classes_(manifest.classes_size()) {
    const pb::Graph& graph = manifest.graph();
    if (!graph.outputs().empty()) logits_ = *graph.values(graph.outputs(0)).shape().rbegin();
  }

  LabelKind labels() const override { return LabelKind::kMask; }
  int64_t HeadOutputs() const override { return loss_.Logits(/*given=*/1); }
  bool takes_logits() const override { return true; }

  absl::Status CheckModel(const ModelGraph& model) const override {
    RETURN_IF_ERROR(CheckHasOneOutput(model));
    const ValueId output = model.outputs()[0];
    const Shape input = InputShape(model), shape = SampleShape(model.shape(output));
    const int64_t logits = loss_.Logits(shape.back());
    if (input.size() == 3 && shape == Shape{input[0], input[1], logits}) return absl::OkStatus();
    return BadInput(
        "model ends in %s, with an output of %s, but masks need an image of the input's size, and "
        "%s. End it with 'conv: {filters: %d, kernel: 1}', and if need be a resize.",
        model.producer(output).layer, ToString(shape), loss_.ThereAre(), logits);
  }

  ValueId Loss(StepGraph& step, const Values& outputs, const Shape& /*label*/) const override {
    const Shape shape = step.shape(outputs[0]);
    const ValueId labels =
        step.Named(Role::kInput, kLabels, {DType::kInt32, {shape[0], shape[1], shape[2]}});
    return dice_ ? Dice(step, outputs[0], labels, loss_.weights())
                 : LabelledMean(step, loss_.Emit(step, outputs[0], labels), labels);
  }

  ValueId DistanceFromTeacher(StepGraph& step, const Values& outputs, const Values& taught,
                              const pb::Distill& distill) const override {
    return !loss_.is_binary() ? SoftDivergence(step, outputs[0], taught[0], distill.temperature())
                              : Task::DistanceFromTeacher(step, outputs, taught, distill);
  }

  MetricAccumulator NewAccumulator() const override { return MetricAccumulator(Overlap(classes_)); }

  void Count(const SampleOutputs& outputs, const char* stored,
             MetricAccumulator& accumulator) const override {
    const std::span labels(reinterpret_cast<const int32_t*>(stored), outputs[0].size() / logits_);
    double loss = 0, counted = 0;
    for (size_t pixel = 0; pixel < labels.size(); ++pixel) {
      if (labels[pixel] < 0) continue;
      const std::span<const float> logits = outputs[0].subspan(pixel * logits_, logits_);
      const int32_t best = BestClass(logits);
      ++accumulator[Labelled(labels[pixel])];
      ++accumulator[Union(labels[pixel])];
      ++accumulator[best == labels[pixel] ? Overlap(best) : Union(best)];
      loss += loss_.Of(logits, labels[pixel]);
      ++counted;
    }
    CountSample(dice_ ? DiceLoss(outputs[0], labels) : loss / std::max(counted, 1.0), accumulator);
  }

  // The mean is over the classes that are in the masks or in the predictions.
  pb::Score Score(const MetricAccumulator& accumulator) const override {
    double sum = 0, present = 0;
    pb::Score score = BasicScore(accumulator);
    for (int c = 0; c < classes_; ++c) {
      const double iou = Ratio(accumulator[Overlap(c)], accumulator[Union(c)]);
      AddMetric("iou", iou, AddClass(loss_.classes()[c], accumulator[Labelled(c)], score));
      if (accumulator[Union(c)] == 0) continue;
      sum += iou;
      ++present;
    }
    AddMetric("mean_iou", sum / std::max(present, 1.0), score);
    return score;
  }

  absl::StatusOr<std::unique_ptr<Predictions>> BeginAnswers(
      const Path& path, const Predictor& predictor, const Dataset& samples,
      const PredictionOptions& /*options*/) const override {
    return BeginMasks(path, predictor, samples);
  }

 private:
  static int Overlap(int c) { return kTaskItems + 3 * c; }
  static int Union(int c) { return Overlap(c) + 1; }
  static int Labelled(int c) { return Overlap(c) + 2; }

  double DiceLoss(std::span<const float> all, std::span<const int32_t> labels) const {
    std::vector<double> overlaps(classes_, 1), sizes(classes_, 1);
    for (size_t pixel = 0; pixel < labels.size(); ++pixel) {
      const std::span<const float> logits = all.subspan(pixel * classes_, classes_);
      const double level = LogSumExp(logits);
      for (int c = 0; labels[pixel] >= 0 && c < classes_; ++c) {
        const double chance = std::exp(logits[c] - level), truth = c == labels[pixel] ? 1 : 0;
        overlaps[c] += 2 * chance * truth;
        sizes[c] += chance + truth;
      }
    }
    double loss = 0;
    for (int c = 0; c < classes_; ++c) loss += (1 - overlaps[c] / sizes[c]) / classes_;
    return loss;
  }

  ClassLoss loss_;
  bool dice_;
  int classes_;
  int64_t logits_ = 0;  // Of a pixel.
};

}  // namespace

std::unique_ptr<Task> NewSegment(const pb::Manifest& manifest) {
  return std::make_unique<Segment>(manifest);
}

}  // namespace octavo
