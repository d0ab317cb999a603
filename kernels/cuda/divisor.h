#pragma once

#include <bit>

#include "kernels/cuda/intrinsics.h"

namespace octavo::gpu {

// Divides numbers from 0 to 2^31 by a multiplication (Granlund and Montgomery, 1994).
class Divisor {
 public:
  struct Result {
    int quotient, remainder;
  };

  explicit Divisor(int64_t value)
      : value_(static_cast<int>(value)),
        shift_(static_cast<int>(std::bit_width(static_cast<uint32_t>(value - 1)))),
        factor_(static_cast<uint32_t>((((uint64_t{1} << shift_) - value) << 32) / value + 1)) {}

  OCTAVO_DEVICE Result Divide(int n) const {
    const auto high = static_cast<uint32_t>(uint64_t{static_cast<uint32_t>(n)} * factor_ >> 32);
    const auto quotient = static_cast<int>((high + n) >> shift_);
    return {quotient, n - quotient * value_};
  }

 private:
  int value_, shift_;
  uint32_t factor_;
};

}  // namespace octavo::gpu
