// Convolutions for CPUs with AVX2 and nothing newer.
#pragma once

#include <memory>

#include "kernels/backend.h"

namespace octavo {

// "conv_accumulators" in 16-bit products. Without VNNI oneDNN's 8-bit products saturate, and
// splitting an operand so that they cannot makes it no faster than float32.
std::unique_ptr<Kernel> NewAvx2Sums(const KernelSpec& spec);

// "conv_weight_gradient" in float32, straight into our layout. Null for the narrow filters that it
// would be slow on.
std::unique_ptr<Kernel> NewAvx2WeightGradient(const KernelSpec& spec);

}  // namespace octavo
