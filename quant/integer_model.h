#pragma once

#include <vector>

#include "graph/ir/graph.h"
#include "kernels/portable/grid.h"
#include "quant/rewrite.h"

namespace octavo {

// The integer model as exporters read it: its graph, with everything that does not depend on the
// input worked out by the kernels that training uses.
struct IntegerModel {
  Graph graph;
  IntegerForm form;
  std::vector<Tensor> constants;  // Per value; empty for activations.

  bool real_input;  // Whether a float layer reads the input, which must then come as float32.

  Grid GridOf(ValueId codes) const;
};

// `tensors` holds the model's parameters, statistics and ranges.
absl::StatusOr<IntegerModel> MakeIntegerModel(const Graph& model, const Scheme& scheme,
                                              const TensorMap& tensors, int64_t batch);

}  // namespace octavo
