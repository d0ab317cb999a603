#pragma once

#include <map>

#include "graph/ir/step_graph.h"

namespace octavo {

// Adds the backward pass from `output`, whose gradient is `seed`, to a step graph. Returns the
// gradient of each of `wanted` that `output` depends on. That of a parameter is summed over the
// step's micro-batches, at the point where the micro-batches read what is derived from it.
std::map<ValueId, ValueId> Differentiate(StepGraph& graph, ValueId output, ValueId seed,
                                         const Values& wanted, DType integer_gradients);

}  // namespace octavo
