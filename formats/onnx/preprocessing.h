// The nodes that export.preprocess adds before and after a model.
#pragma once

#include "formats/onnx/writer.h"
#include "formats/port_options.h"

namespace octavo {

// Adds the input for `id`, and returns the name of its normalized float32 values.
std::string AddRawInput(OnnxWriter& out, const ModelGraph& model,
                        const Normalization& normalization, DType raw, ValueId id);

// Adds the output `id`, whose float32 values are `y`, in any units that the options have.
void AddFloatOutput(OnnxWriter& out, const ModelGraph& model, const PortOptions& options,
                    ValueId id, std::string y);

}  // namespace octavo
