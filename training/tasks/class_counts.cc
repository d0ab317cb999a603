#include "training/tasks/class_counts.h"

#include <algorithm>
#include <bit>

#include "training/tasks/logits.h"

namespace octavo {
namespace {

// Of one sample of two classes: how far its logits favour the second.
struct Lean {
  float margin;
  int32_t label;
};

// The chance that a sample of the second class leans further than one of the first. A tie counts
// half, as in scikit-learn.
double AreaUnderRoc(std::span<const int64_t> records) {
  std::vector<float> margins[2];
  for (const int64_t record : records) {
    const auto [margin, label] = std::bit_cast<Lean>(record);
    if (std::isnan(margin)) return NAN;
    margins[label].push_back(margin);
  }
  std::ranges::sort(margins[0]);
  int64_t half_wins = 0;
  for (const float margin : margins[1]) {
    const auto [below, above] = std::equal_range(margins[0].begin(), margins[0].end(), margin);
    half_wins += (below - margins[0].begin()) + (above - margins[0].begin());
  }
  return Ratio(half_wins, 2 * std::ssize(margins[0]) * std::ssize(margins[1]));
}

}  // namespace

void ClassCounts::Count(std::span<const float> logits, int32_t label,
                        MetricAccumulator& accumulator) const {
  const int32_t predicted = BestClass(logits);
  ++accumulator[Place(label, kLabelled)];
  ++accumulator[Place(predicted, kPredicted)];
  if (predicted == label) ++accumulator[Place(label, kCorrect)];
  if (size() <= kMostConfusedClasses) ++accumulator[MatrixBegin() + label * size() + predicted];
  if (size() != 2) return;
  const float margin = logits.size() == 1 ? logits[0] : logits[1] - logits[0];
  accumulator.push_back(std::bit_cast<int64_t>(Lean{margin, label}));
}

void ClassCounts::AddMetrics(const MetricAccumulator& accumulator, pb::Score& score) const {
  int64_t all_correct = 0;
  for (int64_t c = 0; c < size(); ++c) {
    const int64_t correct = accumulator[Place(c, kCorrect)],
                  labelled = accumulator[Place(c, kLabelled)];
    pb::Score::OfClass& one = AddClass(classes_[c], labelled, score);
    AddMetric("precision", Ratio(correct, std::max<int64_t>(accumulator[Place(c, kPredicted)], 1)),
              one);
    AddMetric("recall", Ratio(correct, labelled), one);
    all_correct += correct;
  }
  AddMetric("accuracy", Ratio(all_correct, accumulator[kSampleCount]), score);
  if (size() == 2)
    AddMetric("auc", AreaUnderRoc(std::span(accumulator).subspan(RecordsBegin())), score);
  score.mutable_confusion()->Add(accumulator.begin() + MatrixBegin(),
                                 accumulator.begin() + RecordsBegin());
}

}  // namespace octavo
