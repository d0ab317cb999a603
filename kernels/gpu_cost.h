// What the GPU backend would do with a kernel, known without a GPU and without the backend.
#pragma once

#include "kernels/call.h"

namespace octavo {

bool GpuHasKernel(const KernelSpec& spec);

struct GpuCost {
  // A call of cuDNN or cuBLASLt counts as one.
  int64_t launches = 0;
  // Each operand is counted once, as if caches served every further use within the call.
  int64_t bytes = 0;

  void Add(const GpuCost& other, int64_t times = 1) {
    launches += times * other.launches;
    bytes += times * other.bytes;
  }
};

// Of Kernel::Launch, and of Kernel::SetWeights.
GpuCost LaunchCost(const KernelSpec& spec);
GpuCost SetWeightsCost(const KernelSpec& spec);

}  // namespace octavo
