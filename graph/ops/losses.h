// Losses, which tasks add to a step. Each gives one float32 value per sample.
#pragma once

#include "graph/graph.h"

namespace octavo {

// Softmax cross-entropy of logits[N, C] and int32 labels[N]. The share `smoothing` of the target is
// spread evenly over all classes.
ValueId CrossEntropy(Graph& graph, ValueId logits, ValueId labels, double smoothing);

// The mean over logits[N, C] of the sigmoid cross-entropy, with a target of 1 for the label's logit
// and 0 for the others. A lone logit is that of the label 1.
ValueId BinaryCrossEntropy(Graph& graph, ValueId logits, ValueId labels);

// Of values[N, 1] and float32 labels[N].
ValueId SquaredError(Graph& graph, ValueId values, ValueId labels);

// Each loss times the weight of its label's class. No weights are all ones.
ValueId WeighLosses(Graph& graph, ValueId losses, ValueId labels,
                    const std::vector<float>& weights);

}  // namespace octavo
