// kernels/cuda/intrinsics.h on the host: see there for what each function does.
#pragma once

#include <algorithm>
#include <cstring>

#include "cuda/emulator.h"
#include "cuda/simulator.h"
#include "kernels/portable/numbers.h"

#define OCTAVO_DEVICE inline
#define OCTAVO_DEVICE_LAMBDA
#define OCTAVO_UNROLL

namespace octavo::gpu {

template <class Kernel>
void Launch(CudaQueue& queue, Blocks blocks, int shared_bytes, const Kernel& kernel) {
  if (queue.ok()) emulator::Launch(queue.stream(), blocks, Kernel::kThreads, shared_bytes, kernel);
}

inline int ThisThread() { return emulator::running.thread; }
inline Blocks ThisBlock() { return emulator::running.block; }
inline char* SharedMemory() { return emulator::running.shared; }

using emulator::AwaitCopies;
using emulator::CommitCopies;
using emulator::CopyAsync;
using emulator::LoadMatrices;
using emulator::MultiplyMatrices;
using emulator::SyncBlock;
using emulator::SyncWarp;
using emulator::WarpMax;

template <class T>
T ShuffleXor(T value, int mask) {
  auto words = BitCast<Words<sizeof(T) / 4>>(value);
  for (uint32_t& word : words.word) word = emulator::ShuffleXor(word, mask);
  return BitCast<T>(words);
}

// Only one thread runs at a time.
inline void AtomicAdd(int64_t* sum, int64_t addend) { *sum += addend; }
inline void AtomicMax(uint32_t* greatest, uint32_t value) {
  *greatest = std::max(*greatest, value);
}

template <int kCount>
Words<kCount> Load(const void* from) {
  emulator::RequireAligned(from, sizeof(Words<kCount>));
  Words<kCount> words;
  std::memcpy(&words, from, sizeof words);
  return words;
}

template <int kCount>
void Store(void* to, Words<kCount> words) {
  emulator::RequireAligned(to, sizeof words);
  std::memcpy(to, &words, sizeof words);
}

inline uint32_t PickBytes(uint32_t low, uint32_t high, uint32_t choice) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t picked = 0;
  for (int i = 0; i < 4; ++i) picked |= (bytes >> 8 * (choice >> 4 * i & 7) & 0xFF) << 8 * i;
  return picked;
}

inline int32_t DotBytes(uint32_t values, uint32_t weights, int32_t sum) {
  for (int i = 0; i < 32; i += 8)
    sum += static_cast<uint8_t>(values >> i) * static_cast<int8_t>(weights >> i);
  return sum;
}

inline uint32_t NarrowPair(float first, float second) {
  return static_cast<uint32_t>(Narrow<BFloat16>(second)) << 16 |
         static_cast<uint32_t>(Narrow<BFloat16>(first));
}

inline uint32_t AddPairs(uint32_t a, uint32_t b) {
  return NarrowPair(BitCast<float>(a << 16) + BitCast<float>(b << 16),
                    BitCast<float>(a & 0xFFFF0000) + BitCast<float>(b & 0xFFFF0000));
}

}  // namespace octavo::gpu
