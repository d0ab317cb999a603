#pragma once

#include <vector>

#include "graph/graph.h"
#include "kernels/portable/grid.h"
#include "quant/target.h"

namespace octavo {

// The integer model as exporters read it: its graph, with everything that does not depend on the
// input worked out by the kernels that training uses.
struct IntegerModel {
  Graph graph;
  std::vector<Tensor> constants;  // Per value; empty for activations.

  Grid GridOf(ValueId codes) const;
};

// `tensors` holds the model's parameters, statistics and ranges.
absl::StatusOr<IntegerModel> MakeIntegerModel(const Graph& model, const Target& target,
                                              const TensorMap& tensors, int64_t batch);

}  // namespace octavo
