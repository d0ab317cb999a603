#pragma once

#include <vector>

#include "kernels/call.h"

namespace octavo {

// Made-up inputs for a tuned kernel. Of a large one this is the start, which is to be repeated.
// Gradients and float weights are small whole numbers and scales
// are powers of two, so every float sum is exact in any order, and outputs can be compared as
// bytes.
std::vector<Tensor> TrialInputs(const KernelSpec& spec);

}  // namespace octavo
