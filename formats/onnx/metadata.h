#pragma once

#include "formats/exported.h"

namespace octavo {

// Puts its description into the metadata of an ONNX model.
void AddDescription(const Describer& describe, Exported& model);

}  // namespace octavo
