// Runs the backend's device code on the host, with a fiber for each thread of a block. It is
// hostile on purpose. Blocks run backwards. Each warp runs alone as far as its next barrier, in an
// order that is shuffled every time, and so do the threads of a warp between its joint
// instructions. Shared memory starts as NaN, and an asynchronous copy spoils its target at once and
// lands only when it is awaited. Misaligned vectors and warps that part at a joint instruction
// abort. It shows neither speed nor the ordering of global memory between blocks.
#pragma once

#include <functional>

#include "cuda/simulator.h"
#include "kernels/cuda/intrinsics.h"

namespace octavo::emulator {

void Launch(cudaStream_t stream, gpu::Blocks blocks, int threads, int shared_bytes,
            std::function<void()> kernel);

struct Place {
  gpu::Blocks block;
  int thread = 0;
  char* shared = nullptr;
  int shared_bytes = 0;
};
inline Place running;

inline void RequireAligned(const void* address, size_t bytes) {
  if (reinterpret_cast<uintptr_t>(address) % bytes != 0)
    simulator::Require(false, "a vector is aligned to its size");
}

void SyncBlock();

// Waits until each thread of the warp has brought its `operands`, and then calls `instruction` once
// with those of all.
using WarpInstruction = void (*)(void* const (&operands)[gpu::kWarp]);
void WithWarp(WarpInstruction instruction, void* operands);

void CopyAsync(char* shared, const void* global);
void CommitCopies();
void AwaitCopiesButFor(size_t pending);
template <int kPending>
void AwaitCopies() {
  AwaitCopiesButFor(kPending);
}

// These are in emulated_warps.cc.
void SyncWarp();
uint32_t ShuffleXor(uint32_t value, int mask);
uint32_t WarpMax(uint32_t value);
template <bool kTransposed>
gpu::Words<4> LoadMatrices(const char* row);
void MultiplyMatrices(int32_t (&sums)[4], gpu::Words<4> a, uint32_t b0, uint32_t b1);
void MultiplyMatrices(float (&sums)[4], gpu::Words<4> a, uint32_t b0, uint32_t b1);

}  // namespace octavo::emulator
