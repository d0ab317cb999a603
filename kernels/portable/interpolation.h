// LiteRT's tables for functions of 16-bit values: an entry for every 128 steps, with straight lines
// between them.
#pragma once

#include "kernels/portable/numbers.h"

namespace octavo::portable {

inline constexpr int kInterpolatedEntries = 513;

// Entry i of the table of `function`, for inputs with that scale and zero point. Each is moved by
// half of the error in the middle of its line. Real is the type that LiteRT computes the table in.
template <class Real, class Function>
OCTAVO_PORTABLE int16_t InterpolatedEntry(int64_t i, Real input_scale, int32_t input_zero,
                                          Real output_scale, Function function) {
  constexpr int kLines = kInterpolatedEntries - 1;
  const Real first = input_scale * static_cast<Real>(INT16_MIN - input_zero),
             last = input_scale * static_cast<Real>(INT16_MAX - input_zero),
             step = (last - first) / kLines;
  const Real steps_per_unit = 65536 / (output_scale * INT16_MAX - output_scale * INT16_MIN);
  const auto rounded = [](Real x) { return static_cast<Real>(round(double{x})); };
  const Real at = i == kLines ? last : first + static_cast<Real>(i) * step;
  Real entry = rounded(function(at) * steps_per_unit);
  if (i < kLines) {
    const Real next = function(first + static_cast<Real>(i + 1) * step) * steps_per_unit;
    const Real error =
        rounded((next + entry) / 2) - rounded(function(at + step / 2) * steps_per_unit);
    entry -= rounded(error / 2);
  }
  return static_cast<int16_t>(Clamp<Real>(entry, INT16_MIN, INT16_MAX));
}

OCTAVO_PORTABLE inline int32_t SaturatedToInt16(int32_t steps) {
  return Clamp(steps, INT16_MIN, INT16_MAX);
}

// The table's value for an input of so many steps, which saturate at 16 bits.
OCTAVO_PORTABLE inline int32_t Interpolate(const int16_t* table, int32_t steps) {
  steps = SaturatedToInt16(steps);
  const int32_t line = kInterpolatedEntries / 2 + (steps >> 7);
  const auto slope = static_cast<int16_t>(table[line + 1] - table[line]);
  return static_cast<int16_t>(table[line] + ((slope * (steps & 127) + 64) >> 7));
}

}  // namespace octavo::portable
