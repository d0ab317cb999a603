// Who runs what: threads for each rank, and micro-batches for each rank's streams.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "graph/ir/step_graph.h"
#include "placement/ops.h"
#include "proto/plan.pb.h"

namespace octavo {

// Ranks share the cores that they have in common evenly.
pb::Cluster AssignThreads(const std::vector<pb::RankReport>& ranks);

int TotalThreads(const pb::Cluster& cluster);

// Gives each rank consecutive micro-batches, in proportion to its threads, or evenly on GPUs.
void ShareOut(const pb::Cluster& cluster, int micro_batches, pb::Plan& plan);

// Places and fuses a step's ops, plans its memory and shares it out.
pb::Plan MakePlan(StepGraph step, int micro_batches, const pb::Cluster& cluster,
                  const PlacementRules& rules);

struct MemoryNeed {
  int64_t device, host;  // On a CPU the two add up.
};

// Says which host or GPU has less than its ranks need. Empty if none.
std::string MemoryShortage(const pb::Cluster& cluster, const std::vector<MemoryNeed>& needs);

}  // namespace octavo
