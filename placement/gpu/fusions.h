// The passes that a step for a GPU goes through once its ops are placed.
#pragma once

#include <vector>

#include "graph/passes/verify.h"

namespace octavo {

// Replaces the integer layers' kernels by the tuned ones of kernels/cuda/tuned, where their shapes
// and types allow it.
void TuneKernels(StepGraph& step);

// Moves requantization, masks and sums of gradients into the tuned kernels that feed them.
void FuseEpilogues(StepGraph& step);

// Joins the independent calls of each kernel in the prepare and update programs: see kMembers.
void ShareLaunches(StepGraph& step);

inline std::vector<StepPass> GpuFusions(bool tuned) {
  std::vector<StepPass> passes;
  if (tuned) passes = {{"tune kernels", TuneKernels}, {"fuse epilogues", FuseEpilogues}};
  passes.push_back({"share launches", ShareLaunches});
  return passes;
}

}  // namespace octavo
