// How ranges follow the values that a step sees.
#pragma once

#include <map>
#include <string>

#include "graph/passes/lower.h"
#include "quant/quantized_model.h"
#include "quant/targets/target.h"

namespace octavo {

class Observers {
 public:
  explicit Observers(StepGraph& step) : step_(step) {}

  // Counts a micro-batch's float32 values towards a range.
  void Watch(const std::string& range, ValueId x);
  // The same, for a few values that stand for many.
  void WatchMinMax(const std::string& range, ValueId min_max);

  // After the step, each range moves towards what was seen.
  void MoveRanges(MoveRangeAttrs motion);

 private:
  StepGraph& step_;
  std::map<std::string, Values> observed_;  // Per range: one for each micro-batch of each tensor.
};

// The parameter through which a range is learned: the change to its scale in this step. It
// is zero between steps, so weight decay leaves it alone and the range stays the one truth.
ValueId ScaleChange(StepGraph& step, const std::string& range);

// After the optimizer's updates: each such range takes its change.
void UpdateLearnedRanges(StepGraph& step, const QuantizedModel& model);

}  // namespace octavo
