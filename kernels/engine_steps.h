// How a convolution is brought into the form that cuDNN and cuBLASLt take, and back.
#pragma once

#include <optional>

#include "kernels/portable/convolution.h"

namespace octavo {

// Whether a GPU library should run the kernel, if one can.
bool WantsEngine(const KernelSpec& spec);

// The portable kernel that a GPU runs otherwise. Depthwise convolutions have their own.
KernelSpec WithoutEngine(KernelSpec spec);

// A pass on NHWC images and OHWI filters, both of type `operands`, with zeros as padding.
struct EngineProblem {
  ConvPass pass;
  ConvShape shape;
  DType operands, result;
};

// What an engine must do for a convolution kernel: channels are aligned, and quantized values are
// signed and have their padding written out.
EngineProblem ProblemOf(const KernelSpec& spec);

// The kernels of portable/repack.h that run around the engine, where they are needed.
struct EngineSteps {
  using Step = std::optional<KernelSpec>;
  Step weights, shortfall;   // Once for each new set of weights.
  Step first, second, last;  // For the engine's two operands, and from its result.
};

EngineSteps StepsOf(const KernelSpec& spec);

}  // namespace octavo
