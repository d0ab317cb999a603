#pragma once

#include "formats/exported.h"
#include "quant/frozen_model.h"

namespace octavo {

// `io` is the type of the inputs and outputs: int8, uint8 or float32. That of a float layer is
// float32 in any case.
absl::StatusOr<Exported> ExportTflite(const FrozenModel& frozen, DType io, int64_t batch,
                                      const Describer& describe);

}  // namespace octavo
