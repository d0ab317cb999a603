// First ranges, from the values of the float model.
#pragma once

#include <set>
#include <span>
#include <string>

#include "graph/ir/graph.h"
#include "quant/scheme.h"

namespace octavo {

// Emits the float model on `input`, and widens each range to hold its tensors.
void Calibrate(const Graph& model, const Target& target, Graph& step, ValueId input);

inline constexpr int64_t kHistogramBins = 2048;

// Emits the float model on `input`, and returns a histogram over each of `ranges` in turn, of the
// whole batch's values that are not zero.
ValueId Histograms(const Graph& model, const Target& target, const std::set<std::string>& ranges,
                   Graph& step, ValueId input);

struct Interval {
  float low, high;
};

// The part of `whole` that `how` keeps, given counts in equal bins over it.
Interval Narrowed(Interval whole, std::span<const double> counts, const pb::Calibration& how,
                  const Target& target);

}  // namespace octavo
