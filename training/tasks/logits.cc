#include "training/tasks/logits.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "formats/checkpoint.h"
#include "graph/ops/losses.h"
#include "training/tasks/task.h"

namespace octavo {
namespace {

double Softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

}  // namespace

double LogSumExp(std::span<const float> logits) {
  const double top = std::ranges::max(logits);
  double sum = 0;
  for (const double logit : logits) sum += std::exp(logit - top);
  return top + std::log(sum);
}

int32_t BestClass(std::span<const float> logits) {
  return static_cast<int32_t>(
      logits.size() == 1 ? logits[0] > 0 : std::ranges::max_element(logits) - logits.begin());
}

bool IgnoresCommonShift(const pb::Manifest& manifest) {
  constexpr int64_t kManyClasses = 10;
  if (manifest.graph().outputs_size() != 1) return false;
  const auto& shape = manifest.graph().values(manifest.graph().outputs(0)).shape();
  return OutputLoss(manifest).has_cross_entropy() && *shape.rbegin() >= kManyClasses;
}

ClassLoss::ClassLoss(const pb::Manifest& manifest)
    : binary_(HasBinaryLoss(manifest)),
      smoothing_(manifest.job().train().loss().cross_entropy().label_smoothing()),
      classes_(manifest.classes().begin(), manifest.classes().end()),
      weights_(manifest.class_weights().begin(), manifest.class_weights().end()) {}

std::string ClassLoss::ThereAre() const {
  return absl::StrFormat("there are %s (%s)", Counted(std::ssize(classes_), "class"),
                         Listed(classes_));
}

int64_t ClassLoss::Logits(int64_t given) const {
  return binary_ && classes_.size() == 2 && given != 2 ? 1 : std::ssize(classes_);
}

ValueId ClassLoss::Emit(StepGraph& step, ValueId logits, ValueId labels) const {
  return WeighLosses(step,
                     binary_ ? BinaryCrossEntropy(step, logits, labels)
                             : CrossEntropy(step, logits, labels, smoothing_),
                     labels, weights_);
}

double ClassLoss::Of(std::span<const float> logits, int32_t label) const {
  const auto count = static_cast<double>(logits.size());
  if (!binary_)
    return LogSumExp(logits) - std::lerp(double{logits[label]},
                                         std::accumulate(logits.begin(), logits.end(), 0.0) / count,
                                         smoothing_);
  double sum = 0;
  for (int i = 0; i < std::ssize(logits); ++i)
    sum += Softplus(label == (count == 1 ? 1 : i) ? -logits[i] : logits[i]);
  return sum / count;
}

std::vector<std::string> ClassLoss::Columns(int top) const {
  std::vector<std::string> columns = {"class", "score"};
  for (int i = 2; i <= std::min<int64_t>(top, std::ssize(classes_)); ++i)
    columns.insert(columns.end(), {absl::StrCat("class_", i), absl::StrCat("score_", i)});
  return columns;
}

std::vector<std::string> ClassLoss::Likeliest(std::span<const float> given, int top) const {
  const std::vector<float> logits = given.size() == 1 ? std::vector{-given[0], given[0]}
                                                      : std::vector(given.begin(), given.end());
  std::vector<size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  const auto end = order.begin() + std::min<int64_t>(top, std::ssize(order));
  std::ranges::partial_sort(order, end, {}, [&](size_t i) { return std::pair(-logits[i], i); });
  const double level = LogSumExp(logits);
  std::vector<std::string> cells;
  for (auto i = order.begin(); i != end; ++i) {
    const double probability = std::exp(binary_ ? -Softplus(-logits[*i]) : logits[*i] - level);
    cells.insert(cells.end(), {classes_[*i], absl::StrFormat("%.6g", probability)});
  }
  return cells;
}

}  // namespace octavo
