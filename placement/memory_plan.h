#pragma once

#include "graph/ir/step_graph.h"
#include "proto/plan.pb.h"

namespace octavo {

// Sorts a step's nodes into its three programs and gives each value its place in memory. Values
// that are never needed at once share theirs. The plan has no shares yet.
pb::Plan PlanMemory(const StepGraph& step);

// The device memory that a rank needs to run `plan` on so many streams, with an estimate of what
// its kernels keep for themselves.
int64_t MemoryBytes(const pb::Plan& plan, int streams, bool on_gpu);

}  // namespace octavo
