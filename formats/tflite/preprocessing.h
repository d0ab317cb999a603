// The operators that export.preprocess adds before and after a model.
#pragma once

#include "formats/port_options.h"
#include "formats/tflite/tensors.h"

namespace octavo {

// Adds the input tensor for `id`, returns it, and binds the value's forms that layers read. It may
// add to the notes for the user.
int WriteRawInput(const FrozenModel& frozen, const PortOptions& options, ValueId id,
                  TfliteTensors& tensors, std::vector<std::string>& notes);

// From the float tensor `y`, which holds the output `id`.
int WriteInUnits(const ModelGraph& model, const Units& units, ValueId id, int y,
                 TfliteTensors& tensors);

}  // namespace octavo
