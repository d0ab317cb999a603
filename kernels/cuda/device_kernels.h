#pragma once

#include <functional>

#include "kernels/cuda/queue.h"

namespace octavo {

using DeviceFunction = std::function<void(CudaQueue&, const Call&)>;

// A kernel of portable/all_gpu.h. Empty if there is none.
DeviceFunction FindDeviceKernel(const KernelSpec& spec);

}  // namespace octavo
