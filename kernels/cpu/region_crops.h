// RoIAlign and its gradient, a whole pixel at a time.
#pragma once

#include <memory>

#include "kernels/backend.h"

namespace octavo {

// Null if `spec` is neither.
std::unique_ptr<Kernel> NewRegionCrops(const KernelSpec& spec);

}  // namespace octavo
