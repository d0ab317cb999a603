#pragma once

#include "formats/exported.h"
#include "formats/port_options.h"
#include "graph/ir/model_graph.h"
#include "quant/frozen_model.h"

namespace octavo {

absl::StatusOr<Exported> ExportFloatOnnx(const ModelGraph& model, const TensorMap& tensors,
                                         const PortOptions& options);

// The integer model, with QuantizeLinear and DequantizeLinear.
absl::StatusOr<Exported> ExportQdq(const FrozenModel& frozen, const PortOptions& options);

}  // namespace octavo
