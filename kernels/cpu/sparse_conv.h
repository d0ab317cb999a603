// Backward passes that skip the zeros of dy. With batch norm folded, a ReLU and a max pool after a
// convolution leave about one gradient in seven.
#pragma once

#include <memory>

#include "kernels/backend.h"
#include "kernels/portable/convolution.h"

namespace octavo {

// `dense`, or for a float32 gradient of a 3x3 convolution a kernel that leaves only dense dy to it.
// Which of the two runs depends on the micro-batch's values alone.
std::unique_ptr<Kernel> SkippingZeros(ConvPass pass, const KernelSpec& spec,
                                      std::unique_ptr<Kernel> dense);

}  // namespace octavo
