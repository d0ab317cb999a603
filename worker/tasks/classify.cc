// One class for each sample, from one vector of logits. Under binary cross-entropy, two classes may
// also share one logit, which is that of the second.
#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "graph/ops/losses.h"
#include "worker/executor.h"
#include "worker/tasks/task.h"

namespace octavo {
namespace {

double Softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

double LogSumExp(std::span<const float> logits) {
  const double top = std::ranges::max(logits);
  double sum = 0;
  for (const double logit : logits) sum += std::exp(logit - top);
  return top + std::log(sum);
}

class Classify final : public Task {
 public:
  explicit Classify(const pb::Manifest& manifest)
      : loss_(manifest.job().train().loss()),
        outputs_(OutputsFor(manifest)),
        classes_(manifest.classes().begin(), manifest.classes().end()),
        weights_(manifest.class_weights().begin(), manifest.class_weights().end()) {}

  absl::Status CheckModel(const Graph& model) const override {
    const bool one_each = model.type(model.outputs()[0]).elements() == std::ssize(classes_);
    return CheckEndsInVector(
        model, one_each ? std::ssize(classes_) : outputs_,
        absl::StrFormat("there are %s (%s)", Counted(std::ssize(classes_), "class"),
                        Listed(classes_)));
  }

  ValueId Loss(Graph& step, const Values& outputs) const override {
    const ValueId labels =
        step.Named(Role::kInput, kLabels, {DType::kInt32, {step.shape(outputs[0])[0]}});
    return WeighLosses(
        step,
        binary() ? BinaryCrossEntropy(step, outputs[0], labels)
                 : CrossEntropy(step, outputs[0], labels, loss_.cross_entropy().label_smoothing()),
        labels, weights_);
  }

  Tally NewTally() const override { return Tally(kCorrect + 1); }

  void Count(const SampleOutputs& outputs, const char* stored, Tally& tally) const override {
    const int32_t label = *reinterpret_cast<const int32_t*>(stored);
    const std::span<const float> logits = outputs[0];
    CountSample(LossOf(logits, label), tally);
    const int64_t best =
        logits.size() == 1 ? logits[0] > 0 : std::ranges::max_element(logits) - logits.begin();
    tally[kCorrect] += best == label ? 1 : 0;
  }

  pb::Score Score(const Tally& tally) const override {
    pb::Score score = BasicScore(tally);
    AddMetric("accuracy", Ratio(tally[kCorrect], tally[kSampleCount]), score);
    return score;
  }

  std::vector<std::string> Columns(int top) const override {
    std::vector<std::string> columns = {"class", "score"};
    for (int i = 2; i <= std::min<int64_t>(top, std::ssize(classes_)); ++i)
      columns.insert(columns.end(), {absl::StrCat("class_", i), absl::StrCat("score_", i)});
    return columns;
  }

  std::vector<std::string> Predict(const SampleOutputs& outputs, int top) const override {
    std::vector<float> logits(outputs[0].begin(), outputs[0].end());
    if (logits.size() == 1) logits = {-logits[0], logits[0]};
    std::vector<size_t> order(logits.size());
    std::iota(order.begin(), order.end(), 0);
    const auto end = order.begin() + std::min<int64_t>(top, std::ssize(order));
    std::ranges::partial_sort(order, end, {}, [&](size_t i) { return std::pair(-logits[i], i); });
    const double level = LogSumExp(logits);
    std::vector<std::string> cells;
    for (auto i = order.begin(); i != end; ++i) {
      const double probability = std::exp(binary() ? -Softplus(-logits[*i]) : logits[*i] - level);
      cells.insert(cells.end(), {classes_[*i], absl::StrFormat("%.6g", probability)});
    }
    return cells;
  }

 private:
  static constexpr int kCorrect = kTaskItems;

  bool binary() const { return loss_.has_binary_cross_entropy(); }

  double LossOf(std::span<const float> logits, int32_t label) const {
    const auto count = static_cast<double>(logits.size());
    if (!binary()) {
      const double mean = std::accumulate(logits.begin(), logits.end(), 0.0) / count;
      return LogSumExp(logits) -
             std::lerp(double{logits[label]}, mean, loss_.cross_entropy().label_smoothing());
    }
    double sum = 0;
    for (int i = 0; i < std::ssize(logits); ++i)
      sum += Softplus(label == (count == 1 ? 1 : i) ? -logits[i] : logits[i]);
    return sum / count;
  }

  pb::Loss loss_;
  int64_t outputs_;
  std::vector<std::string> classes_;
  std::vector<float> weights_;
};

}  // namespace

std::unique_ptr<Task> NewClassify(const pb::Manifest& manifest) {
  return std::make_unique<Classify>(manifest);
}

}  // namespace octavo
