// The one rewrite from a float model to its integer form, for training, scoring and export alike.
#pragma once

#include <map>

#include "graph/ir/graph.h"
#include "quant/scheme.h"

namespace octavo {

// The values of a step that stand for those of its model.
struct IntegerForm {
  // With the unit's affine ops folded in. The filters are those of a plain convolution.
  struct Filters {
    ValueId codes, scales, bias_codes;
  };

  Values outputs;                      // As float32.
  std::map<ValueId, ValueId> codes;    // Of each value that has them.
  std::map<ValueId, Filters> filters;  // By the output of their unit.
};

// Emits the integer model on `input`, a float32 micro-batch. In training, dropout is on and ranges
// move or learn; the latter need StretchRanges.
IntegerForm LowerQuantized(const Graph& model, const Scheme& scheme, Graph& step, ValueId input,
                           bool training);

// Merges each node whose sums are cheap to make into the requantization that reads them, so that
// they are never stored. A step needs this after it is differentiated and before it is pruned.
void FuseRequantization(Graph& step);

}  // namespace octavo
