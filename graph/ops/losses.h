// Losses, which tasks add to a step. Each gives one float32 value per sample.
#pragma once

#include "graph/graph.h"

namespace octavo {

// Softmax cross-entropy of logits[N, C] and int32 labels[N]. The share `smoothing` of the target is
// spread evenly over all classes.
ValueId CrossEntropy(Graph& graph, ValueId logits, ValueId labels, double smoothing);

}  // namespace octavo
