#pragma once

#include "formats/exported.h"
#include "graph/ir/graph.h"
#include "quant/integer_model.h"

namespace octavo {

// The float model, for a batch of that size, or of any if it is 0.
absl::StatusOr<Exported> ExportFloatOnnx(const Graph& model, const TensorMap& tensors,
                                         int64_t batch);

// The integer form of the model, with QuantizeLinear and DequantizeLinear. `io` is the type of the
// inputs and outputs, but for those of float layers.
absl::StatusOr<Exported> ExportQdq(const Graph& model, const TensorMap& tensors,
                                   const IntegerModel& integer, const Target& target, DType io,
                                   int64_t batch);

}  // namespace octavo
