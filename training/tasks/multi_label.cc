// A sample has any number of the classes. Each has a logit of its own, which says yes above 0.
#include <cmath>

#include "formats/scores.h"
#include "graph/ops/losses.h"
#include "training/tasks/arrays.h"
#include "training/tasks/logits.h"

namespace octavo {

namespace {

class MultiLabel final : public Task {
 public:
  explicit MultiLabel(const pb::Manifest& manifest)
      : classes_(manifest.classes().begin(), manifest.classes().end()),
        shape_(manifest.preprocessing().target_shape().begin(),
               manifest.preprocessing().target_shape().end()) {}

  LabelKind labels() const override { return LabelKind::kClass; }
  int64_t HeadOutputs() const override { return shape_.back(); }
  bool takes_logits() const override { return true; }

  absl::Status CheckModel(const ModelGraph& model) const override {
    return CheckGivesArray(model, shape_, "each label is");
  }

  ValueId Loss(StepGraph& step, const Values& outputs, const Shape& label) const override {
    const ValueId logits = JoinedOutputs(step, outputs);
    return SigmoidCrossEntropy(step, logits, LabelRows(step, logits, label));
  }

  MetricAccumulator NewAccumulator() const override {
    return MetricAccumulator(Place(classes_.size(), kLabelled));
  }

  void Count(const SampleOutputs& outputs, const char* label,
             MetricAccumulator& accumulator) const override {
    const std::vector<float> logits = JoinedOutputs(outputs);
    double loss = 0;
    for (size_t i = 0; i < logits.size(); ++i) {
      const float wanted = reinterpret_cast<const float*>(label)[i];
      const bool is_labelled = wanted > 0.5F, is_predicted = logits[i] > 0;
      loss += LogSumExp(std::array{0.0F, logits[i]}) - double{wanted} * logits[i];
      accumulator[Place(i % classes_.size(), kLabelled)] += is_labelled ? 1 : 0;
      accumulator[Place(i % classes_.size(), kPredicted)] += is_predicted ? 1 : 0;
      accumulator[Place(i % classes_.size(), kFound)] += is_labelled && is_predicted ? 1 : 0;
    }
    CountSample(loss / static_cast<double>(logits.size()), accumulator);
  }

  // The F1 score and the accuracy are over all answers of yes or no.
  pb::Score Score(const MetricAccumulator& accumulator) const override {
    pb::Score score = BasicScore(accumulator);
    int64_t all_found = 0, all_named = 0;
    for (size_t c = 0; c < classes_.size(); ++c) {
      const int64_t found = accumulator[Place(c, kFound)],
                    labelled = accumulator[Place(c, kLabelled)],
                    predicted = accumulator[Place(c, kPredicted)];
      pb::Score::OfClass& one = AddClass(classes_[c], labelled, score);
      AddMetric("precision", Ratio(found, std::max<int64_t>(predicted, 1)), one);
      AddMetric("recall", Ratio(found, labelled), one);
      all_found += found;
      all_named += labelled + predicted;
    }
    AddMetric("f1", all_named == 0 ? 1 : Ratio(2 * all_found, all_named), score);
    AddMetric("accuracy", 1 - Ratio(all_named - 2 * all_found, score.samples() * Elements(shape_)),
              score);
    return score;
  }

  std::vector<std::string> Columns(int /*top*/) const override {
    return shape_.size() == 1 ? classes_ : std::vector<std::string>();
  }
  std::vector<std::string> Predict(const SampleOutputs& outputs, int /*top*/) const override {
    std::vector<std::string> cells;
    for (const double logit : JoinedOutputs(outputs))
      cells.push_back(absl::StrFormat("%.6g", 1 / (1 + std::exp(-logit))));
    return cells;
  }

 private:
  enum Item { kLabelled, kPredicted, kFound, kItems };
  static size_t Place(size_t of_class, Item item) { return kTaskItems + of_class * kItems + item; }

  std::vector<std::string> classes_;
  Shape shape_;  // Its last axis is the classes.
};

}  // namespace

std::unique_ptr<Task> NewMultiLabel(const pb::Manifest& manifest) {
  return std::make_unique<MultiLabel>(manifest);
}

}  // namespace octavo
