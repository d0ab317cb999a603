// Applies equalization's factors in a step.
#pragma once

#include "quant/quantized_model.h"

namespace octavo {

// These take a value `id` of the model, and its float32 form `x` in the step. They return `x`
// itself if the value has no factors.
ValueId MultiplyByFactors(const QuantizedModel& model, StepGraph& step, ValueId id, ValueId x);
ValueId DivideByFactors(const QuantizedModel& model, StepGraph& step, ValueId id, ValueId x);

// A layer's weights, as a plain convolution has them, for an input and an output that are stored
// divided by their factors.
ValueId EqualizeWeights(const QuantizedModel& model, StepGraph& step, const FusedLayer& layer,
                        ValueId weights);
ValueId EqualizeBias(const QuantizedModel& model, StepGraph& step, const FusedLayer& layer,
                     ValueId bias);

}  // namespace octavo
