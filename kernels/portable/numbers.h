// Number formats and scalar helpers that give the same bits on every device.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "base/portable.h"

namespace octavo {

inline constexpr float kInfinity = HUGE_VALF;

template <class To, class From>
OCTAVO_PORTABLE To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// These take values, not references, so that loops over them vectorize. NaN in `b` is ignored.
template <class T>
OCTAVO_PORTABLE T Min(T a, T b) {
  return b < a ? b : a;
}
template <class T>
OCTAVO_PORTABLE T Max(T a, T b) {
  return b > a ? b : a;
}
// NaN gives `low`.
template <class T>
OCTAVO_PORTABLE T Clamp(T x, T low, T high) {
  return Min(high, Max(low, x));
}

// roundf, in operations that vectorize.
OCTAVO_PORTABLE inline float RoundHalfAway(float x) {
  return truncf(x + copysignf(0.49999997F, x));
}

// The upper half of a float32. An enumeration, since compilers vectorize those and not structs.
enum class BFloat16 : uint16_t {};

template <class T>
OCTAVO_PORTABLE float Widen(T x) {
  return static_cast<float>(x);
}
OCTAVO_PORTABLE inline float Widen(BFloat16 x) {
  return BitCast<float>(static_cast<uint32_t>(x) << 16);
}

template <class T>
OCTAVO_PORTABLE T Narrow(float x) {
  return static_cast<T>(x);
}
// Rounds to nearest, ties to even. NaN stays NaN.
template <>
OCTAVO_PORTABLE inline BFloat16 Narrow<BFloat16>(float x) {
  const auto bits = BitCast<uint32_t>(x);
  const uint32_t rounded = bits + 0x7FFF + ((bits >> 16) & 1);
  return static_cast<BFloat16>(((bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FC00000 : rounded) >> 16);
}

// Gradients are summed as int64 with 40 fraction bits, which holds magnitudes below this.
inline constexpr float kFixedPointLimit = 0x1p23F;

// x * 2^40, to nearest. Works in halves, since AVX2 converts only to 32 bits.
// Requires |x| < kFixedPointLimit.
OCTAVO_PORTABLE inline int64_t ToFixedPoint(float x) {
  const float scaled = x * 0x1p8F;
  float high = rintf(scaled);
  high += scaled - high == 0.5F ? 1.0F : 0.0F;  // Keeps the lower half below 2^31.
  const auto low = static_cast<int32_t>(rintf((scaled - high) * 0x1p32F));
  return static_cast<int64_t>(static_cast<uint64_t>(static_cast<int32_t>(high)) << 32) + low;
}

// Sums with a shift have so many fewer fraction bits. This multiplies their addends.
OCTAVO_PORTABLE inline float GainOfShift(const float* shift) {
  return shift == nullptr
             ? 1
             : BitCast<float>((127 - static_cast<int32_t>(Clamp(*shift, 0.0F, 63.0F))) << 23);
}

OCTAVO_PORTABLE inline float FromFixedPoint(int64_t x) {
  const auto low = static_cast<int32_t>(x);
  const auto high = static_cast<int32_t>((static_cast<uint64_t>(x) + 0x80000000) >> 32);
  return static_cast<float>(high * 0x1p-8 + low * 0x1p-40);
}

}  // namespace octavo
