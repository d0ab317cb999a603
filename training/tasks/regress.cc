// Tasks that predict values: one for each sample, an array, or the sample itself. The loss sees
// them standardized, and so does the model unless it came with units of its own.
#include <algorithm>
#include <cmath>

#include "data/loader.h"
#include "formats/scores.h"
#include "formats/units.h"
#include "graph/ops/losses.h"
#include "models/model.h"
#include "training/tasks/arrays.h"
#include "training/tasks/task.h"

namespace octavo {

namespace {

class ValueTask : public Task {
 public:
  explicit ValueTask(const pb::Manifest& manifest)
      : units_(UnitsOf(manifest).value_or(Units{{0}, {1}})),
        unit_(manifest.preprocessing().loss_unit()) {}

  LabelKind labels() const override { return LabelKind::kValue; }

  ValueId DistanceFromTeacher(StepGraph& step, const Values& outputs, const Values& taught,
                              const pb::Distill& distill) const override {
    return InUnits(step, Task::DistanceFromTeacher(step, outputs, taught, distill));
  }

  MetricAccumulator NewAccumulator() const override { return MetricAccumulator(kTaskItems); }

  // The loss is the squared error over the labels' variance, so a constant guess has 1.
  std::optional<Shortfall> ShortfallOf(const pb::Score& score, const pb::Score& best,
                                       int /*classes*/) const override {
    constexpr double kHuge = 99;
    if (!(best.loss() < 1)) return std::nullopt;
    return Shortfall{std::min(kHuge, std::sqrt(score.loss()) - std::sqrt(best.loss())),
                     std::sqrt(2 * best.loss() / static_cast<double>(score.samples()))};
  }

 protected:
  const Units& units() const { return units_; }
  double unit() const { return unit_; }
  ValueId InUnits(StepGraph& step, ValueId losses) const {
    return ScaleLosses(step, losses, 1 / (unit_ * unit_));
  }
  static std::string Cell(double value) { return absl::StrFormat("%.9g", value); }

 private:
  Units units_;
  double unit_;
};

// The metric and predictions are in the labels' units.
class Regress final : public ValueTask {
 public:
  using ValueTask::ValueTask;

  int64_t HeadOutputs() const override { return 1; }

  absl::Status CheckModel(const ModelGraph& model) const override {
    return CheckEndsInVector(model, 1, "the loss mse takes one value");
  }

  ValueId Loss(StepGraph& step, const Values& outputs, const Shape& /*label*/) const override {
    const ValueId labels = step.Named(Role::kInput, kLabels, Floats(step.shape(outputs[0])[0]));
    return InUnits(step, SquaredError(step, outputs[0], labels));
  }

  void Count(const SampleOutputs& outputs, const char* label,
             MetricAccumulator& accumulator) const override {
    const double error = (double{outputs[0][0]} - *reinterpret_cast<const float*>(label)) / unit();
    CountSample(error * error, accumulator);
  }

  pb::Score Score(const MetricAccumulator& accumulator) const override {
    pb::Score score = BasicScore(accumulator);
    AddMetric("rmse", std::sqrt(score.loss()) * unit() * units().deviations[0], score);
    return score;
  }

  std::vector<std::string> Columns(int /*top*/) const override { return {"value"}; }
  std::vector<std::string> Predict(const SampleOutputs& outputs, int /*top*/) const override {
    return {Cell(units().Of(0, outputs[0][0]))};
  }
};

// Each place along the last axis has units of its own. Its squared errors are counted in a block of
// their own, after the whole sample's.
class RegressArray final : public ValueTask {
 public:
  explicit RegressArray(const pb::Manifest& manifest)
      : ValueTask(manifest),
        shape_(manifest.preprocessing().target_shape().begin(),
               manifest.preprocessing().target_shape().end()),
        names_(manifest.preprocessing().target_columns().begin(),
               manifest.preprocessing().target_columns().end()) {
    while (shape_.size() == 1 && std::ssize(names_) < shape_[0])
      names_.push_back(absl::StrCat("value_", names_.size()));
  }

  int64_t HeadOutputs() const override { return shape_.back(); }

  absl::Status CheckModel(const ModelGraph& model) const override {
    return CheckGivesArray(model, shape_, "each label is");
  }

  ValueId Loss(StepGraph& step, const Values& outputs, const Shape& label) const override {
    const ValueId rows = JoinedOutputs(step, outputs);
    return InUnits(step, SquaredDistance(step, rows, LabelRows(step, rows, label)));
  }

  MetricAccumulator NewAccumulator() const override {
    return MetricAccumulator(kTaskItems * (1 + shape_.back()));
  }

  void Count(const SampleOutputs& outputs, const char* label,
             MetricAccumulator& accumulator) const override {
    const std::vector<float> values = JoinedOutputs(outputs);
    std::vector<double> sums(1 + shape_.back());
    for (size_t i = 0; i < values.size(); ++i) {
      const double error = (double{values[i]} - reinterpret_cast<const float*>(label)[i]) / unit();
      sums[0] += error * error / static_cast<double>(values.size());
      sums[1 + i % shape_.back()] += error * error * Ratio(shape_.back(), std::ssize(values));
    }
    for (size_t block = 0; block < sums.size(); ++block)
      CountSample(sums[block], std::span(accumulator).subspan(block * kTaskItems));
  }

  pb::Score Score(const MetricAccumulator& accumulator) const override {
    pb::Score score = BasicScore(accumulator);
    std::vector<double> errors;
    double mean_square = 0;
    for (int64_t i = 0; i < shape_.back(); ++i) {
      const double loss = BasicScore(std::span(accumulator).subspan((1 + i) * kTaskItems)).loss();
      errors.push_back(std::sqrt(loss) * unit() * units().deviations[i]);
      mean_square += errors[i] * errors[i] / static_cast<double>(shape_.back());
    }
    AddMetric("rmse", std::sqrt(mean_square), score);
    for (size_t i = 0; i < names_.size() && names_.size() <= kMostScoredColumns; ++i)
      AddMetric("rmse." + names_[i], errors[i], score);
    return score;
  }

  std::vector<std::string> Columns(int /*top*/) const override { return names_; }
  std::vector<std::string> Predict(const SampleOutputs& outputs, int /*top*/) const override {
    std::vector<std::string> cells;
    for (const float value : JoinedOutputs(outputs))
      cells.push_back(Cell(units().Of(std::ssize(cells), value)));
    return cells;
  }

 private:
  static constexpr size_t kMostScoredColumns = 8;

  Shape shape_;
  std::vector<std::string> names_;  // Of a vector's values.
};

// The label is the model's own input. Errors are in its normalized units.
class Reconstruct final : public ValueTask {
 public:
  explicit Reconstruct(const pb::Manifest& manifest)
      : ValueTask(manifest),
        channels_(
            manifest.job().model().input().empty() ? 0 : *manifest.job().model().input().rbegin()) {
  }

  LabelKind labels() const override { return LabelKind::kInput; }
  int64_t HeadOutputs() const override { return channels_; }

  absl::Status CheckModel(const ModelGraph& model) const override {
    if (TakesRawValues(InputsOf(model)))
      return BadInput(
          "train.loss is reconstruction, which needs a model with one input of values. Use mse.");
    return CheckGivesArray(model, InputShape(model), "it must reconstruct its input of");
  }

  Values Scored(StepGraph& step, const Values& outputs) const override {
    Values scored = outputs;
    scored.push_back(ErrorOf(step, outputs));
    return scored;
  }

  ValueId Loss(StepGraph& step, const Values& outputs, const Shape& /*label*/) const override {
    return InUnits(step, ErrorOf(step, outputs));
  }

  void Count(const SampleOutputs& outputs, const char* /*label*/,
             MetricAccumulator& accumulator) const override {
    CountSample(outputs.back()[0] / (unit() * unit()), accumulator);
  }

  pb::Score Score(const MetricAccumulator& accumulator) const override {
    pb::Score score = BasicScore(accumulator);
    AddMetric("rmse", std::sqrt(score.loss()) * unit(), score);
    return score;
  }

  std::vector<std::string> Columns(int /*top*/) const override { return {"error"}; }
  std::vector<std::string> Predict(const SampleOutputs& outputs, int /*top*/) const override {
    return {Cell(outputs.back()[0])};
  }

 private:
  // Pixels are normalized in the step.
  static ValueId ErrorOf(StepGraph& step, const Values& outputs) {
    const auto normalizing = std::ranges::find(step.nodes(), "normalize", &Node::op);
    const ValueId input =
        normalizing != step.nodes().end() ? normalizing->outputs[0] : step.Find(kSamples);
    const ValueId rows = JoinedOutputs(step, outputs);
    return SquaredDistance(step, rows, step.View(input, step.shape(rows)));
  }

  int64_t channels_;
};

}  // namespace

std::unique_ptr<Task> NewRegress(const pb::Manifest& manifest) {
  return std::make_unique<Regress>(manifest);
}

std::unique_ptr<Task> NewRegressArray(const pb::Manifest& manifest) {
  return std::make_unique<RegressArray>(manifest);
}

std::unique_ptr<Task> NewReconstruct(const pb::Manifest& manifest) {
  return std::make_unique<Reconstruct>(manifest);
}

}  // namespace octavo
