#pragma once

#include "orchestrator/workload.h"
#include "placement/ops.h"

namespace octavo {

// Returns what the neediest rank takes of its device in the stages that remain. If that is too
// much, the error names a micro-batch that would fit.
absl::StatusOr<int64_t> CheckMemory(const Workload& w, const pb::Cluster& cluster,
                                    const PlacementRules& rules);

}  // namespace octavo
