#pragma once

#include "orchestrator/workload.h"

namespace octavo {

// Checks a new job, and times a few steps of each stage on this machine, to tell roughly how many
// seconds the job will take here. The workload is used up.
absl::StatusOr<double> EstimateDuration(Workload workload);

}  // namespace octavo
