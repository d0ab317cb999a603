#pragma once

#include <memory>

#include "base/thread_pool.h"
#include "kernels/backend.h"

namespace octavo {

enum class CpuKernels {
  kFast,      // Vectorized loops, oneDNN and our own kernels.
  kPortable,  // The definitions alone, in baseline instructions.
};

// The main queue shares large kernels out over `pool`, which may be null and must outlive it.
std::unique_ptr<Backend> NewCpuBackend(ThreadPool* pool, CpuKernels kernels = CpuKernels::kFast);

}  // namespace octavo
