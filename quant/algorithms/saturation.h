#pragma once

#include "quant/quantized_model.h"

namespace octavo {

// The values of an activation that its readers can tell apart. A hard swish gives 0 for all below
// -3, so the range of its input need not reach further.
Interval Unsaturated(const QuantizedModel& model, ValueId id);

}  // namespace octavo
