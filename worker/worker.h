#pragma once

#include <memory>

#include "base/thread_pool.h"
#include "kernels/cpu/cpu_backend.h"
#include "worker/state.h"
#include "worker/world.h"

namespace octavo {

// What one rank computes with.
struct Worker {
  Worker(World& ranks, int threads, CpuKernels kernels = CpuKernels::kFast)
      : world(ranks), pool(threads), backend(NewCpuBackend(&pool, kernels)), state(*backend) {}

  World& world;
  ThreadPool pool;
  std::unique_ptr<Backend> backend;
  State state;
};

}  // namespace octavo
