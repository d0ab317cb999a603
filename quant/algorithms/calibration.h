// First ranges, from the values of the float model.
#pragma once

#include <set>
#include <span>
#include <string>

#include "quant/quantized_model.h"

namespace octavo {

// Emits the float model on `inputs`, and widens each range to hold its tensors.
void Calibrate(const QuantizedModel& model, StepGraph& step, const Values& inputs);

inline constexpr int64_t kHistogramBins = 2048;

// Emits the float model on `inputs`, and returns a histogram over each of `ranges` in turn, of the
// whole batch's values that are not zero.
ValueId Histograms(const QuantizedModel& model, const std::set<std::string>& ranges,
                   StepGraph& step, const Values& inputs);

struct Interval {
  float low, high;
};

// The part of `whole` that `how` keeps, given counts in equal bins over it.
Interval Narrowed(Interval whole, std::span<const double> counts, const pb::Calibration& how,
                  const Target& target);

}  // namespace octavo
