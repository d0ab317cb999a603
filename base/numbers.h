#pragma once

#include <cmath>
#include <cstdint>
#include <span>

namespace octavo {

// The value of an IEEE half-precision number.
inline float FromFloat16(uint16_t bits) {
  const int exponent = bits >> 10 & 0x1F;
  const auto fraction = static_cast<float>(bits & 0x3FF);
  const float size = exponent == 0x1F ? (fraction == 0 ? INFINITY : NAN)
                     : exponent == 0  ? std::ldexp(fraction, -24)
                                      : std::ldexp(fraction + 1024, exponent - 25);
  return bits >> 15 != 0 ? -size : size;
}

// Many times faster than std::isfinite on each.
bool AllFinite(std::span<const float> values);

}  // namespace octavo
