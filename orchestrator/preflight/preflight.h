#pragma once

#include <string>
#include <vector>

#include "orchestrator/preflight/memory_check.h"
#include "orchestrator/workload.h"
#include "placement/ops.h"

namespace octavo {

struct Preflight {
  std::vector<std::string> warnings, notes;
  Needs needs;
  std::vector<LayerPlace> places;
};

// The cluster's rules, without tuned kernels if one has failed its check in this run.
PlacementRules RulesOfRun(const Workload& workload, PlacementRules rules);

// Opens the data, settles the micro-batch and the precision in the manifest, and checks all that
// can be known before the first step of the stages that remain.
absl::StatusOr<Preflight> RunPreflight(Workload& workload, const pb::Cluster& cluster,
                                       const PlacementRules& rules);

// For a finished job: refuses data that is not what its latest stage used. Data that is no longer
// there is no error.
absl::Status CheckDataIsUnchanged(Workload& workload);

}  // namespace octavo
