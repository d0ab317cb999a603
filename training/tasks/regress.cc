// One value for each sample. The loss sees it standardized, and so does the model unless it came
// with units of its own. The metric and predictions are in the labels' units.
#include "graph/ops/losses.h"
#include "training/tasks/task.h"
#include "worker/executor.h"

namespace octavo {
namespace {

class Regress final : public Task {
 public:
  explicit Regress(const pb::Preprocessing& scale)
      : mean_(scale.label_mean()), deviation_(scale.label_std()), unit_(scale.loss_unit()) {}

  LabelKind labels() const override { return LabelKind::kValue; }
  int64_t HeadOutputs() const override { return 1; }

  absl::Status CheckModel(const ModelGraph& model) const override {
    return CheckEndsInVector(model, 1, "the loss mse takes one value");
  }

  ValueId Loss(StepGraph& step, const Values& outputs, const Shape& /*label*/) const override {
    const ValueId labels = step.Named(Role::kInput, kLabels, Floats(step.shape(outputs[0])[0]));
    return ScaleLosses(step, SquaredError(step, outputs[0], labels), 1 / (unit_ * unit_));
  }

  ValueId DistanceFromTeacher(StepGraph& step, const Values& outputs, const Values& taught,
                              const pb::Distill& distill) const override {
    return ScaleLosses(step, Task::DistanceFromTeacher(step, outputs, taught, distill),
                       std::pow(unit_, -2));
  }

  MetricAccumulator NewAccumulator() const override { return MetricAccumulator(kTaskItems); }

  void Count(const SampleOutputs& outputs, const char* label,
             MetricAccumulator& accumulator) const override {
    const double error = (double{outputs[0][0]} - *reinterpret_cast<const float*>(label)) / unit_;
    CountSample(error * error, accumulator);
  }

  pb::Score Score(const MetricAccumulator& accumulator) const override {
    pb::Score score = BasicScore(accumulator);
    AddMetric("rmse", std::sqrt(score.loss()) * unit_ * deviation_, score);
    return score;
  }

  // The loss is the squared error over the labels' variance, so a constant guess has 1.
  std::optional<Shortfall> ShortfallOf(const pb::Score& score, const pb::Score& best,
                                       int /*classes*/) const override {
    constexpr double kHuge = 99;
    if (!(best.loss() < 1)) return std::nullopt;
    return Shortfall{std::min(kHuge, std::sqrt(score.loss()) - std::sqrt(best.loss())),
                     std::sqrt(2 * best.loss() / static_cast<double>(score.samples()))};
  }

  std::vector<std::string> Columns(int /*top*/) const override { return {"value"}; }
  std::vector<std::string> Predict(const SampleOutputs& outputs, int /*top*/) const override {
    return {absl::StrFormat("%.9g", outputs[0][0] * deviation_ + mean_)};
  }

 private:
  double mean_, deviation_, unit_;
};

}  // namespace

std::unique_ptr<Task> NewRegress(const pb::Manifest& manifest) {
  return std::make_unique<Regress>(manifest.preprocessing());
}

}  // namespace octavo
