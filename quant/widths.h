// The widths of an integer model's layers, as its export and the reports need them.
#pragma once

#include "quant/quantized_model.h"

namespace octavo {

// Whether the target reads a layer's weights packed, if they have 4 bits or fewer.
bool CanPackWeights(const QuantizedModel& model, const FusedLayer& layer);

double MultiplyAddsOf(const ModelGraph& graph, const FusedLayer& layer);
// Of all layers, or of those whose activations are stored so.
double AllMultiplyAdds(const QuantizedModel& model, std::optional<DType> storage = std::nullopt);
// Of the model's multiply-adds.
double Int16Share(const QuantizedModel& model);

// "int8", with what else the model has, such as "int8 + int16".
std::string WidthsText(const QuantizedModel& model);

}  // namespace octavo
