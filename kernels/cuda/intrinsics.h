// All that device code needs beyond plain C++. The tests supply the same functions on the host, so
// that every kernel also runs on their emulator.
#pragma once

#include <cstdint>

#include "kernels/cuda/queue.h"

namespace octavo::gpu {

inline constexpr int kWarp = 32;

// A grid's size, or a block's place in it.
struct Blocks {
  int x = 1, y = 1, z = 1;
};

// So many 32-bit words, which one instruction moves. They must be aligned to their whole size.
template <int kCount>
struct alignas(4 * kCount) Words {
  uint32_t word[kCount];
};

}  // namespace octavo::gpu

#ifndef __CUDACC__
#include "cuda/emulated_intrinsics.h"
#else

#define OCTAVO_DEVICE __device__ __forceinline__
#define OCTAVO_DEVICE_LAMBDA __device__
#define OCTAVO_UNROLL _Pragma("unroll")

namespace octavo::gpu {

template <class Kernel>
__global__ void __launch_bounds__(Kernel::kThreads, Kernel::kResidentBlocks)
    Run(const __grid_constant__ Kernel kernel) {
  kernel();
}

// Calls kernel() in each of the Kernel::kThreads threads of each block. Registers are rationed so
// that Kernel::kResidentBlocks blocks fit on a multiprocessor.
template <class Kernel>
void Launch(CudaQueue& queue, Blocks blocks, int shared_bytes, const Kernel& kernel) {
  constexpr int kSharedUnasked = 48 << 10;
  if (!queue.ok()) return;
  if (shared_bytes > kSharedUnasked)
    cudaFuncSetAttribute(Run<Kernel>, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
  void* arguments[] = {const_cast<Kernel*>(&kernel)};
  queue.Note(cudaLaunchKernel(Run<Kernel>, dim3(blocks.x, blocks.y, blocks.z), Kernel::kThreads,
                              arguments, shared_bytes, queue.stream()),
             "launching a kernel");
}

OCTAVO_DEVICE int ThisThread() { return static_cast<int>(threadIdx.x); }
OCTAVO_DEVICE Blocks ThisBlock() {
  return {static_cast<int>(blockIdx.x), static_cast<int>(blockIdx.y), static_cast<int>(blockIdx.z)};
}
OCTAVO_DEVICE char* SharedMemory() {
  extern __shared__ Words<4> shared[];
  return reinterpret_cast<char*>(shared);
}

OCTAVO_DEVICE void SyncBlock() { __syncthreads(); }

// All 32 threads of a warp call these together.
OCTAVO_DEVICE void SyncWarp() { __syncwarp(); }
template <class T>
OCTAVO_DEVICE T ShuffleXor(T value, int mask) {
  return __shfl_xor_sync(~0U, value, mask);
}

OCTAVO_DEVICE void AtomicAdd(int64_t* sum, int64_t addend) {
  atomicAdd(reinterpret_cast<unsigned long long*>(sum), static_cast<unsigned long long>(addend));
}
OCTAVO_DEVICE void AtomicMax(uint32_t* greatest, uint32_t value) { atomicMax(greatest, value); }

// From global memory that no thread of this launch writes.
template <int kCount>
OCTAVO_DEVICE Words<kCount> Load(const void* from) {
  if constexpr (kCount == 2) {
    const uint2 words = __ldg(static_cast<const uint2*>(from));
    return {words.x, words.y};
  } else {
    const uint4 words = __ldg(static_cast<const uint4*>(from));
    return {words.x, words.y, words.z, words.w};
  }
}
template <int kCount>
OCTAVO_DEVICE void Store(void* to, Words<kCount> words) {
  const uint32_t* w = words.word;
  if constexpr (kCount == 2) {
    *static_cast<uint2*>(to) = {w[0], w[1]};
  } else {
    *static_cast<uint4*>(to) = {w[0], w[1], w[2], w[3]};
  }
}

// Byte i of the result is the one of the eight that hexadecimal digit i of `choice` names.
OCTAVO_DEVICE uint32_t PickBytes(uint32_t low, uint32_t high, uint32_t choice) {
  return __byte_perm(low, high, choice);
}

// `sum` plus the four products of unsigned bytes and signed ones.
OCTAVO_DEVICE int32_t DotBytes(uint32_t values, uint32_t weights, int32_t sum) {
  asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(values), "r"(weights));
  return sum;
}

// The rest needs compute capability 8.0.

OCTAVO_DEVICE uint32_t WarpMax(uint32_t value) {
#if __CUDA_ARCH__ >= 800
  value = __reduce_max_sync(~0U, value);
#endif
  return value;
}

// Two bf16 values in a word, the first in its lower half.
OCTAVO_DEVICE uint32_t NarrowPair(float first, float second) {
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}
OCTAVO_DEVICE uint32_t AddPairs(uint32_t a, uint32_t b) {
  constexpr uint32_t kOnes = 0x3F803F80;
  asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(kOnes), "r"(b));
  return a;
}

OCTAVO_DEVICE uint32_t SharedAddress(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Starts to copy 16 bytes. CommitCopies closes a group of this thread's copies, and AwaitCopies
// waits for all its groups but the last kPending.
OCTAVO_DEVICE void CopyAsync(char* shared, const void* global) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(SharedAddress(shared)),
               "l"(global));
}
OCTAVO_DEVICE void CommitCopies() { asm volatile("cp.async.commit_group;"); }
template <int kPending>
OCTAVO_DEVICE void AwaitCopies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// A warp reads four matrices of 8x8 16-bit items from shared memory. Thread 8m + r names row r of
// matrix m. In word m, thread 4g + t gets items 2t and 2t + 1 of row g, or of column g.
template <bool kTransposed>
OCTAVO_DEVICE Words<4> LoadMatrices(const char* row) {
  Words<4> m;
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m.word[0]), "=r"(m.word[1]), "=r"(m.word[2]), "=r"(m.word[3])
                 : "r"(SharedAddress(row)));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m.word[0]), "=r"(m.word[1]), "=r"(m.word[2]), "=r"(m.word[3])
                 : "r"(SharedAddress(row)));
  }
  return m;
}

// A warp adds the product of a[16 rows] and b[8 columns], each 32 bytes deep, to sums[16, 8]: u8
// times s8 for integer sums, and bf16 for float ones. Thread 4g + t holds
//   of a, bytes 4t to 4t + 3 of the rows g and g + 8, and then the same 16 bytes further on;
//   of b, bytes 4t to 4t + 3 of column g, and then the same 16 bytes further on;
//   of the sums, the columns 2t and 2t + 1 of row g, and then those of row g + 8.
OCTAVO_DEVICE void MultiplyMatrices(int32_t (&sums)[4], Words<4> a, uint32_t b0, uint32_t b1) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]), "r"(b0), "r"(b1));
}
OCTAVO_DEVICE void MultiplyMatrices(float (&sums)[4], Words<4> a, uint32_t b0, uint32_t b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]), "r"(b0), "r"(b1));
}

}  // namespace octavo::gpu

#endif
