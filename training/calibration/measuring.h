// Takes the statistics of a job's float model.
#pragma once

#include "quant/algorithms/statistics.h"
#include "training/calibration/passes.h"

namespace octavo {

// The job's model with no choices but that all its gates are split, which Statistics needs.
QuantizedModel WithSplitGates(const TrainingJob& job);

absl::Status MeasureMinMax(Session& session, const TrainingJob& job, CalibrationSamples samples,
                           Statistics& statistics);
// After the min and max, on the same samples.
absl::Status MeasureSensitivities(Session& session, const TrainingJob& job,
                                  CalibrationSamples samples, Statistics& statistics);

}  // namespace octavo
