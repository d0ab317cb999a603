// What an ONNX model gives.
#pragma once

#include "formats/onnx/import/activation.h"
#include "formats/onnx/import/structure.h"

namespace octavo {

// Turns the node that makes probabilities of the only output's logits into an Identity, and returns
// its op.
std::string DropLastActivation(onnx::GraphProto& graph, const Structure& structure,
                               bool sigmoid_too);

struct OutputForm {
  bool channels_first;  // Whether the model's input is.
  bool is_for_pixels;   // Whether three axes are a value for each pixel, and not a sequence.
};

// `y` as a vector, or as a sequence or an image with its channels last.
ValueId AsOutput(ModelBuilder& b, Arranger& arranger, const Activation& y, OutputForm form);

}  // namespace octavo
