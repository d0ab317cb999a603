// Batched matrix products by oneDNN's GEMM.
#pragma once

#include <memory>

#include "kernels/backend.h"

namespace octavo {

// Null if `spec` is no such product.
std::unique_ptr<Kernel> NewBatchMatmul(const KernelSpec& spec);

}  // namespace octavo
