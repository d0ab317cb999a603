// The passes for CPUs with AVX-512 and VNNI. Their kernels keep what lies between an integer
// layer's parts in cache:
//
//   conv+requantize      conv_accumulators and requantize, with the same bits.
//   int8_backward        requantize_gradient, both gradients of a convolution without groups, and
//                        accumulate. It rounds dy to 8 bits, and reads x and the weights as bytes.
//   depthwise_backward   The same for a depthwise convolution, in bf16.
#pragma once

#include <vector>

#include "graph/passes/verify.h"

namespace octavo {

std::vector<StepPass> CpuFusions(bool has_bf16);

}  // namespace octavo
