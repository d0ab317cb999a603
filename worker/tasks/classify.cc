// One class for each sample, from one vector of logits.
#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "graph/ops/losses.h"
#include "worker/executor.h"
#include "worker/tasks/task.h"

namespace octavo {
namespace {

class Classify final : public Task {
 public:
  Classify(double smoothing, std::vector<std::string> classes)
      : smoothing_(smoothing), classes_(std::move(classes)) {}

  absl::Status CheckModel(const Graph& model) const override {
    const ValueId logits = model.outputs()[0];
    const Shape shape = SampleShape(model.shape(logits));
    if (shape == Shape{std::ssize(classes_)}) return absl::OkStatus();
    if (Elements(shape) == std::ssize(classes_)) {
      return BadInput(
          "model.layers ends in an image of %s, not in a vector. End it with 'flatten'.",
          ToString(shape));
    }
    return BadInput(
        "model.layers ends in %s, with an output of %s, but there are %s (%s). End it "
        "with 'dense: {units: %d}'.",
        model.producer(logits).layer, ToString(shape), Counted(std::ssize(classes_), "class"),
        Listed(classes_), classes_.size());
  }

  ValueId Loss(Graph& step, const Values& outputs) const override {
    const ValueId labels =
        step.Named(Role::kInput, kLabels, {DType::kInt32, {step.shape(outputs[0])[0]}});
    return CrossEntropy(step, outputs[0], labels, smoothing_);
  }

  Tally NewTally() const override { return Tally(kItems); }

  void Count(const std::vector<std::span<const float>>& outputs, const char* stored,
             Tally& tally) const override {
    const int32_t label = *reinterpret_cast<const int32_t*>(stored);
    const std::span<const float> logits = outputs[0];
    const auto best = std::ranges::max_element(logits);
    double exponentials = 0, mean = 0;
    for (double logit : logits) {
      exponentials += std::exp(logit - *best);
      mean += logit / static_cast<double>(logits.size());
    }
    const double loss =
        *best + std::log(exponentials) - std::lerp(double{logits[label]}, mean, smoothing_);
    ++tally[kSampleCount];
    if (!(loss < kHugeLoss)) {
      ++tally[kHugeLosses];
      return;
    }
    tally[kLossSum] += std::llround(loss * kLossUnits);
    tally[kCorrect] += best - logits.begin() == label ? 1 : 0;
  }

  pb::Score Score(const Tally& tally) const override {
    const auto share = [&](Item item) {
      return static_cast<double>(tally[item]) / static_cast<double>(tally[kSampleCount]);
    };
    pb::Score score;
    score.set_samples(tally[kSampleCount]);
    score.set_loss(tally[kHugeLosses] > 0 ? INFINITY : share(kLossSum) / kLossUnits);
    pb::Score::Metric& accuracy = *score.add_metrics();
    accuracy.set_name("accuracy");
    accuracy.set_value(share(kCorrect));
    return score;
  }

  bool IsBetter(const pb::Score& a, const pb::Score& b) const override {
    return a.metrics(0).value() > b.metrics(0).value();
  }

 private:
  enum Item { kSampleCount, kCorrect, kLossSum, kHugeLosses, kItems };
  static constexpr double kLossUnits = 0x1p20, kHugeLoss = 0x1p20;

  double smoothing_;
  std::vector<std::string> classes_;
};

}  // namespace

std::unique_ptr<Task> NewTask(const pb::Loss& loss, const std::vector<std::string>& classes) {
  return std::make_unique<Classify>(loss.cross_entropy().label_smoothing(), classes);
}

}  // namespace octavo
