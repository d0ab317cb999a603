// Counter-based random numbers: a value depends on its key and counter, never on who asks or when.
#pragma once

#include <cstdint>

#include "base/portable.h"

namespace octavo {

// Separates the uses of one seed.
enum class RandomUse : uint64_t {
  kWeights = 1,
  kOrder,
  kDropout,
  kSynthetic,
  kAugment,
  kHoldout,
  kReplacement,
  kProbe,
  kMosaic,
  kRegions,
  kDither
};

class Random {
 public:
  OCTAVO_PORTABLE Random(uint64_t seed, RandomUse use)
      : key_(Mix(Mix(seed) + static_cast<uint64_t>(use))) {}

  // An independent generator for each `index`.
  OCTAVO_PORTABLE Random Fork(uint64_t index) const { return Random(Mix(Bits(index))); }

  OCTAVO_PORTABLE uint64_t Bits(uint64_t counter) const {
    return Mix(key_ + (counter + 1) * 0x9E3779B97F4A7C15);
  }

  // In [0, 1).
  OCTAVO_PORTABLE float Uniform(uint64_t counter) const {
    return static_cast<float>(static_cast<int32_t>(Bits(counter) >> 40)) * 0x1p-24F;
  }

 private:
  OCTAVO_PORTABLE explicit Random(uint64_t key) : key_(key) {}

  // SplitMix64's output function.
  OCTAVO_PORTABLE static uint64_t Mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
    return x ^ (x >> 31);
  }

  uint64_t key_;
};

}  // namespace octavo
