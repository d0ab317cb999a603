// Who runs what: threads for each rank, and micro-batches for each rank's lanes.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "graph/graph.h"
#include "proto/plan.pb.h"

namespace octavo {

// What this process has to offer. `threads` is 0 unless the user has chosen.
pb::RankReport ReportThisRank(int threads);

// Ranks share the cores that they have in common evenly.
pb::Cluster AssignThreads(const std::vector<pb::RankReport>& ranks);

int TotalThreads(const pb::Cluster& cluster);

// Gives each rank consecutive micro-batches, in proportion to its threads.
void ShareOut(const pb::Cluster& cluster, int micro_batches, pb::Plan& plan);

// Follows from the model and the batch alone, so that the bits do not depend on the cluster.
int DefaultMicroBatch(const Graph& model, int batch);

// Says which ranks or threads have no micro-batch to run, and the size that would give them one.
// Empty if all are busy.
std::string IdleWarning(const pb::Cluster& cluster, int batch, int micro_batch);

// Refuses ranks that need, in bytes each, more memory than their host has.
absl::Status CheckMemory(const pb::Cluster& cluster, const std::vector<int64_t>& needs);

}  // namespace octavo
