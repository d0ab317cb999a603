#pragma once

#include "formats/exported.h"
#include "graph/ir/model_graph.h"
#include "quant/frozen_model.h"

namespace octavo {

// The float model, for a batch of that size, or of any if it is 0.
absl::StatusOr<Exported> ExportFloatOnnx(const ModelGraph& model, const TensorMap& tensors,
                                         int64_t batch);

// The integer model, with QuantizeLinear and DequantizeLinear. `io` is the type of the inputs and
// outputs, except those of float layers.
absl::StatusOr<Exported> ExportQdq(const FrozenModel& frozen, DType io, int64_t batch);

}  // namespace octavo
