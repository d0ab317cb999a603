#pragma once

#include "base/status.h"
#include "kernels/gpu_cost.h"
#include "proto/plan.pb.h"

namespace octavo {

// What one step of a plan for GPUs asks of the first rank's, which has the largest share. The bytes
// are those of its kernels and of clearing the gradients' sums; copies and allreduces are left out.
absl::StatusOr<GpuCost> StepCost(const pb::Plan& plan);

// What those would take on a card of KnownGpus, from its data sheet. No real GPU has checked it.
double PlannedSeconds(const GpuCost& cost, int64_t forward_multiply_adds, const std::string& card);

}  // namespace octavo
