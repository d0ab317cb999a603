// A GPU for tests: the few calls of CUDA's runtime and of NCCL that the backend makes. Its kernels
// run on emulator.h. The host crashes if it touches the device's memory, and a stream runs only as
// far as someone waits for it, so a missing copy or wait shows. Breaking a documented rule aborts.
//
// It takes its settings from variables SIM_<NAME>:
//   GPUS, CAPABILITY, MEMORY (MiB), DRIVER, CUDNN_CUDA, NCCL     What the machine has.
//   IGNORE_WAITS                     Streams do not wait for events.
//   NO_SCRATCH                       Memory runs out once a step has cleared its allreduce buffer.
//   WRONG_PLANS                      So many of the two engines for each problem are wrong.
//   HANG_AT, FAIL_AT                 The NCCL call of rank 1, from 1, that hangs or fails.
//   SEED                             Decides the order of warps.
//   SKIP_BARRIER                     Each thread passes this barrier of its block, from 1, at once.
//   COUNT_LAUNCHES                   The number of kernels launched is printed at exit.
//   SKIP_KERNELS                     Kernels do nothing.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>

namespace octavo::simulator {

int Setting(const char* name, int otherwise = 0);

void Require(bool rule, const char* broken);

// `work` may touch the device's memory. It returns false if it must be tried again later.
void Enqueue(cudaStream_t stream, std::function<bool()> work);

void EnqueueKernel(cudaStream_t stream, std::function<void()> kernel);

bool IsDeviceMemory(const void* address);

// The open GPU's number on the machine, whatever this process can see.
int PhysicalDevice();

}  // namespace octavo::simulator
