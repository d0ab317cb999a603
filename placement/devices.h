// Which device each rank gets.
#pragma once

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

// So many ranks on hosts like this one. A host takes a rank for each GPU; without GPUs it takes
// them all if it has the cores, and one otherwise.
absl::StatusOr<pb::Cluster> ImaginedCluster(int ranks, int threads, const GpuSurvey& survey,
                                            const pb::Placement& placement);

inline bool OnGpus(const pb::Cluster& cluster) { return !cluster.gpus().empty(); }

}  // namespace octavo
