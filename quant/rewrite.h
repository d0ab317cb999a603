// The one rewrite from a float model to its integer form, for training, scoring and export alike.
#pragma once

#include "graph/graph.h"
#include "quant/target.h"

namespace octavo {

// Emits the integer model between a `quantize` of `input`, a float32 micro-batch, and a
// `dequantize` of each output, and returns those. In training, dropout is on and ranges move.
Values LowerQuantized(const Graph& model, const Target& target, Graph& step, ValueId input,
                      bool training);

// Merges each node whose sums are cheap to make into the requantization that reads them, so that
// they are never stored. A step needs this after it is differentiated and before it is pruned.
void FuseRequantization(Graph& step);

}  // namespace octavo
