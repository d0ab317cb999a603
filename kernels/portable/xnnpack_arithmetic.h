// How XNNPACK scales integers. It takes an operator only if the scales lie within limits, and
// LiteRT's own kernels run the others.
#pragma once

#include "kernels/portable/quant_params.h"

namespace octavo::xnnpack {

// A factor with eight fraction bits, whose ties go up. It is how values are rescaled.
OCTAVO_PORTABLE inline Multiplier InEightBits(float factor) {
  return {static_cast<int32_t>(rintf(256 * factor)) * (1 << 15), 8};
}

OCTAVO_PORTABLE inline bool TakesRescaling(float factor) {
  return factor >= 0x1p-8F && factor <= 128;
}

// Of an input's scale to the output's.
OCTAVO_PORTABLE inline bool TakesAddend(float ratio) { return ratio >= 0x1p-10F && ratio < 256; }

// Whether two quantized values can have that product of their steps from zero.
OCTAVO_PORTABLE inline bool IsProduct(int32_t product, QuantParams a, QuantParams b) {
  for (auto first = static_cast<int32_t>(-a.zero); Widen(first) <= kQuantMax - a.zero; ++first) {
    if (first == 0 || product % first != 0) continue;
    const float second = Widen(product / first) + b.zero;
    if (second >= 0 && second <= kQuantMax) return true;
  }
  return false;
}

// On x86-64 a product is scaled in float32, with ties to even. On Arm it is scaled exactly, with
// ties up. So the two can differ only beside a tie, and there are few of those to try.
OCTAVO_PORTABLE inline bool RoundsAlikeEverywhere(QuantParams a, QuantParams b, float scale) {
  const float factor = a.scale * b.scale / scale;
  if (factor < 0x1p-18F) return true;
  for (int below = -kQuantMax; below < kQuantMax; ++below) {
    const auto nearest = static_cast<int32_t>(rintf((Widen(below) + 0.5F) / factor));
    for (int32_t product = nearest - 1; product <= nearest + 1; ++product) {
      const int32_t otherwise =
          factor < 0x1p-16F
              ? RescaleRoundingTwice(product, MulMultiplier(a.scale, b.scale, scale))
              : static_cast<int32_t>(floor(static_cast<double>(product) * factor + 0.5));
      if (RescaleInFloat(product, InFloat32(factor)) != otherwise && IsProduct(product, a, b))
        return false;
    }
  }
  return true;
}

// The scale that a MUL's output is given: its own or, for about one in ten, one that is larger by
// a few last bits. A rescaling from that to its own changes no byte.
OCTAVO_PORTABLE inline float ScaleOfProduct(QuantParams a, QuantParams b, float scale) {
  constexpr int kMostTrials = 4096;
  for (int trial = 0; trial < kMostTrials && !RoundsAlikeEverywhere(a, b, scale); ++trial)
    scale = BitCast<float>(BitCast<int32_t>(scale) + 1);
  return scale;
}

}  // namespace octavo::xnnpack
