#pragma once

#include "graph/ir/step_graph.h"

namespace octavo {

// Has each tensor of weights add up its gradient in coarser steps, so that the sums most often fit
// 32 bits. The step follows from its gradients of earlier steps, and is state whose name begins
// with `prefix`. The step graph must have no dead code.
void ScaleSums(StepGraph& step, const std::string& prefix);

}  // namespace octavo
