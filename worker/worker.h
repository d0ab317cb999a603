#pragma once

#include <memory>

#include "base/thread_pool.h"
#include "kernels/cpu/cpu_backend.h"
#include "worker/comm/communicator.h"
#include "worker/skip_log.h"
#include "worker/state.h"

namespace octavo {

// What one rank computes with.
struct Worker {
  // With a GPU and other ranks, the caller replaces `collective` by one for device memory.
  Worker(Communicator& ranks, int threads, std::unique_ptr<Backend> own_gpu = nullptr,
         CpuKernels kernels = CpuKernels::kFast)
      : communicator(ranks),
        pool(threads),
        host(NewCpuBackend(&pool, kernels)),
        gpu(std::move(own_gpu)),
        collective(ranks.NewCollective()),
        state(device(), pool) {}

  Backend& device() const { return gpu != nullptr ? *gpu : *host; }

  Communicator& communicator;
  ThreadPool pool;
  std::unique_ptr<Backend> host, gpu;
  std::unique_ptr<Collective> collective;
  State state;
  SkipLog skips;
};

}  // namespace octavo
