#pragma once

#include "orchestrator/coordinator.h"

namespace octavo {

// Sets each range that is missing from the float model's values on the samples that training would
// read next. Before that, it estimates the statistics of batch norms that have never seen data.
absl::Status CalibrateRanges(Coordinator& coordinator, const Workload& workload);

}  // namespace octavo
