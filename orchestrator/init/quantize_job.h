#pragma once

#include "orchestrator/quantize.h"
#include "orchestrator/workload.h"

namespace octavo {

// The job that `quantize` runs, at its start. It uses the data's labels only where they are sure to
// be the model's, and else the loss none.
absl::StatusOr<Workload> WorkloadToQuantize(const QuantizeRequest& request);

}  // namespace octavo
