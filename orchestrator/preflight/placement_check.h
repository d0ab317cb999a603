#pragma once

#include "orchestrator/workload.h"
#include "placement/ops.h"

namespace octavo {

// Checks the job's plug-ins, patterns and pins, and returns where each layer runs. An error's
// message may begin with a job key.
absl::StatusOr<std::vector<LayerPlace>> CheckPlaces(const Workload& w, const PlacementRules& rules,
                                                    std::vector<std::string>& warnings);

}  // namespace octavo
