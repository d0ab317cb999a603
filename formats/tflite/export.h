#pragma once

#include "formats/exported.h"
#include "quant/integer_model.h"

namespace octavo {

// `io` is the type of the inputs and outputs: int8, uint8 or float32. That of a float layer is
// float32 in any case.
absl::StatusOr<Exported> ExportTflite(const IntegerModel& model, DType io);

}  // namespace octavo
