#pragma once

#include "orchestrator/workload.h"
#include "placement/ops.h"

namespace octavo {

// In the stages that remain.
struct Needs {
  int64_t memory_bytes = 0;  // What the neediest rank takes of its device.
  int64_t checkpoint_bytes = 0;
};

// If the memory is too little, the error names a micro-batch that would fit.
absl::StatusOr<Needs> CheckMemory(const Workload& w, const pb::Cluster& cluster,
                                  const PlacementRules& rules);

}  // namespace octavo
