// The metrics of a model that gives one class for each sample.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "training/tasks/metric_accumulator.h"

namespace octavo {

class ClassCounts {
 public:
  explicit ClassCounts(std::vector<std::string> classes) : classes_(std::move(classes)) {}

  MetricAccumulator NewAccumulator() const { return MetricAccumulator(RecordsBegin()); }
  void Count(std::span<const float> logits, int32_t label, MetricAccumulator& accumulator) const;
  // Adds the accuracy, the AUC of two classes, each class's precision and recall, and the confusion
  // matrix.
  void AddMetrics(const MetricAccumulator& accumulator, pb::Score& score) const;

 private:
  enum Item { kLabelled, kPredicted, kCorrect, kItems };
  static constexpr int64_t kMostConfusedClasses = 1000;

  int64_t size() const { return std::ssize(classes_); }
  static int64_t Place(int64_t of_class, Item item) {
    return kTaskItems + of_class * kItems + item;
  }
  int64_t MatrixBegin() const { return Place(size(), kLabelled); }
  int64_t RecordsBegin() const {
    return MatrixBegin() + (size() <= kMostConfusedClasses ? size() * size() : 0);
  }

  std::vector<std::string> classes_;
};

}  // namespace octavo
