#pragma once

#include <memory>

#include "kernels/backend.h"

namespace octavo {

// On the calling thread's current device.
std::unique_ptr<Backend> NewCudaBackend();

}  // namespace octavo
