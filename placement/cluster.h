// Who runs what: threads for each rank, and micro-batches for each rank's lanes.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "graph/graph.h"
#include "placement/ops.h"
#include "proto/plan.pb.h"

namespace octavo {

// What this process has to offer. `threads` is 0 unless the user has chosen.
pb::RankReport ReportThisRank(int threads);

// Ranks share the cores that they have in common evenly.
pb::Cluster AssignThreads(const std::vector<pb::RankReport>& ranks);

int TotalThreads(const pb::Cluster& cluster);

// Gives each rank consecutive micro-batches, in proportion to its lanes.
void ShareOut(const pb::Cluster& cluster, int micro_batches, pb::Plan& plan);

// Places a step's ops, plans its memory and shares it out.
pb::Plan MakePlan(Graph step, int micro_batches, const pb::Cluster& cluster,
                  const PlacementRules& rules);

// Follows from the model, the batch and the kind of device, so that the bits do not depend on the
// cluster.
int DefaultMicroBatch(const Graph& model, int batch, bool on_gpu);

// Says which ranks or threads have no micro-batch to run, and the size that would give them one.
// Empty if all are busy.
std::string IdleWarning(const pb::Cluster& cluster, int batch, int micro_batch);

struct MemoryNeed {
  int64_t device, host;  // On a CPU the two add up.
};

// Says which host or GPU has less than its ranks need. Empty if none.
std::string MemoryShortage(const pb::Cluster& cluster, const std::vector<MemoryNeed>& needs);

}  // namespace octavo
