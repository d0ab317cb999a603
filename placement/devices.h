// Which device each rank gets.
#pragma once

#include <map>
#include <vector>

#include "base/status.h"
#include "kernels/gpu_survey.h"
#include "proto/job.pb.h"
#include "proto/plan.pb.h"

namespace octavo {

void AddGpus(const GpuSurvey& survey, pb::RankReport& report);

// Puts all ranks on GPUs or all on CPUs, and gives them threads. Ranks share a GPU only where
// there is none left that they can see.
absl::StatusOr<pb::Cluster> AssignDevices(std::vector<pb::RankReport> ranks,
                                          const pb::Placement& placement);

// The cards that can be planned for without being there, by the names of --assume-gpu.
const std::map<std::string, Gpu>& KnownGpus();
// A host with one such card for each rank, up to eight. It has no library.
GpuSurvey AssumedGpus(const std::string& name, int ranks);

// So many ranks on hosts like this one. A host takes a rank for each GPU; without GPUs it takes
// them all if it has the cores, and one otherwise.
absl::StatusOr<pb::Cluster> ImaginedCluster(int ranks, int threads, const GpuSurvey& survey,
                                            const pb::Placement& placement);

inline bool OnGpus(const pb::Cluster& cluster) { return !cluster.gpus().empty(); }

}  // namespace octavo
