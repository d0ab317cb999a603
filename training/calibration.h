#pragma once

#include "training/training_job.h"
#include "worker/session.h"

namespace octavo {

// Sets each range that is missing from the float model's values on the samples that training would
// read next. Before that, it estimates the statistics of batch norms that have never seen data.
absl::Status CalibrateRanges(Session& session, const TrainingJob& job);

}  // namespace octavo
