// Ranges by percentiles or by least squares, from histograms of the float model's values.
#pragma once

#include <set>
#include <span>
#include <string>

#include "quant/quantized_model.h"

namespace octavo {

inline constexpr int64_t kHistogramBins = 2048;

// Emits the float model on `inputs`, and returns a histogram over each of `ranges` in turn, of the
// whole batch's values that are not zero.
ValueId Histograms(const QuantizedModel& model, const std::set<std::string>& ranges,
                   StepGraph& step, const Values& inputs);

// The part of `whole` that `how` keeps, given counts in equal bins over it.
Interval Narrowed(Interval whole, std::span<const double> counts, const pb::Calibration& how,
                  bool symmetric);

}  // namespace octavo
