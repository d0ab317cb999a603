// Runs the float model over the calibration samples.
#pragma once

#include <functional>
#include <span>

#include "training/training_job.h"
#include "worker/session.h"

namespace octavo {

// The samples that calibration reads, as positions in the stream of shuffled epochs.
struct CalibrationSamples {
  int64_t first, count;
};

// They are whole batches of the job. `wanted` takes the place of the default count, unless it is 0.
CalibrationSamples SamplesToCalibrateOn(const TrainingJob& job, int64_t wanted);

// The float model's recipe with micro-batches that follow from its size alone, for the steps that
// hold more than training does.
StepRecipe SmallRecipe(const TrainingJob& job, int micro_batches, int most_micro_batch);

using EmitObservation = std::function<ValueId(StepGraph&, const Values& inputs)>;

// Runs an ObservingStep on at least those samples, gives `see` its result for each batch, and
// returns how many samples that were.
absl::StatusOr<int64_t> Observe(Session& session, const TrainingJob& job, const StepRecipe& recipe,
                                CalibrationSamples samples, const EmitObservation& emit,
                                const std::function<void(std::span<const float>)>& see);

// Estimates the statistics of the batch norms that have never seen data.
absl::Status EstimateBatchNorms(Session& session, const TrainingJob& job);

}  // namespace octavo
