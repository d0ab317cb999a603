// Chooses the ends of each range.
#pragma once

#include "quant/algorithms/noise.h"

namespace octavo {

// What the calibration `auto` does.
enum class RangeSearch {
  kMinMax,
  kUnsaturated,  // The same, without what the readers cannot tell apart.
  kRoomy,        // The same with a quarter more, for samples that reach further.
  kLeastNoise,   // Needs the sensitivities.
};

struct ChosenRanges {
  TensorMap ranges;
  std::vector<std::string> narrowed;  // Those that do not hold the min and max.
};

// A range by percentile or MSE gets the min and max here, over which its histogram is then taken.
ChosenRanges ChooseRanges(const NoiseModel& noise, RangeSearch search);

// Widens each range of `tensors` whose scale is so fine, against its layer's inputs, that a runtime
// would refuse the multiplier. Returns those that have changed.
absl::StatusOr<TensorMap> FloorRanges(const QuantizedModel& model, const TensorMap& tensors);

}  // namespace octavo
