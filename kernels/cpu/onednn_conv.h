#pragma once

#include <memory>

#include "kernels/backend.h"
#include "kernels/portable/convolution.h"

namespace octavo {

// oneDNN's convolution, run on the calling thread alone. Null if it offers none.
// Without VNNI its integer sums are right only for depthwise layers.
std::unique_ptr<Kernel> NewOneDnnConv(ConvPass pass, const KernelSpec& spec);

}  // namespace octavo
