// What a mask holds for a pixel is one number: a grey level, a palette index, or a colour.
#pragma once

#include <array>
#include <cstdint>

namespace octavo {

using Rgb = std::array<uint8_t, 3>;

inline constexpr int32_t kFirstColourValue = 1 << 24;

// A grey has the value of its level, so that it equals the same pixel of a grey file.
constexpr int32_t MaskValueOf(Rgb colour) {
  const auto [red, green, blue] = colour;
  return red == green && green == blue ? red : kFirstColourValue | red << 16 | green << 8 | blue;
}

constexpr bool IsColourValue(int32_t value) { return value >= kFirstColourValue; }

constexpr Rgb RgbOf(int32_t value) {
  const auto channel = [&](int shift) {
    return static_cast<uint8_t>(IsColourValue(value) ? value >> shift : value);
  };
  return {channel(16), channel(8), channel(0)};
}

}  // namespace octavo
