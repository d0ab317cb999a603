#pragma once

#include "formats/exported.h"
#include "graph/graph.h"

namespace octavo {

// The float model, for a batch of that size, or of any if it is 0.
absl::StatusOr<Exported> ExportFloatOnnx(const Graph& model, const TensorMap& tensors,
                                         int64_t batch);

}  // namespace octavo
