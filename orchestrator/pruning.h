// A job's pruning, between its steps.
#pragma once

#include <string>
#include <vector>

#include "orchestrator/workload.h"
#include "worker/state.h"

namespace octavo {

// The message begins with a job key.
absl::Status CheckPruning(const Workload& workload, std::vector<std::string>& warnings);

// Prunes if the stage does once `done` of its steps are taken. Each rank comes to the same result.
absl::Status PruneIfDue(const Workload& workload, const pb::Stage& stage, int64_t done,
                        State& state);

}  // namespace octavo
