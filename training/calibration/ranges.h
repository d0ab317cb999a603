// Changes to the ranges in the state.
#pragma once

#include "training/calibration/passes.h"

namespace octavo {

// Cuts each range that is calibrated by percentile or MSE down from the min and max that it holds.
absl::Status NarrowByHistograms(Session& session, const TrainingJob& job,
                                CalibrationSamples samples);

// Widens the ranges whose multipliers a runtime would refuse.
absl::Status ApplyRangeFloors(Session& session, const TrainingJob& job);

}  // namespace octavo
