#include "formats/tflite/pixel_map.h"

#include <algorithm>
#include <cmath>

namespace octavo {
namespace {

int MissesOf(const PixelMap& map, const ByteTable& table, QuantParams output, bool in_float) {
  const Multiplier multiplier = in_float ? InFloat32(map.weight_scale / output.scale)
                                         : MultiplierOf(double{map.weight_scale} / output.scale);
  int misses = 0;
  for (int pixel = 0; pixel <= kQuantMax; ++pixel) {
    const int32_t steps = (in_float ? RescaleInFloat : RescaleRoundingTwice)(
        map.weight * pixel + map.bias, multiplier);
    misses +=
        std::clamp(steps + static_cast<int>(output.zero), 0, kQuantMax) != table[pixel] ? 1 : 0;
  }
  return misses;
}

}  // namespace

PixelMap FitPixelMap(const ByteTable& table, double slope, double offset, QuantParams output,
                     bool scales_in_float) {
  // Over all pixels, the multiplier strays by up to a few hundredths of a step.
  constexpr double kStray = 0x1p-17;
  constexpr int kStrays = 16, kShifts = 2;
  PixelMap best;
  for (int weight = kWeightQuantMax; weight > 0 && best.misses > 0; --weight) {
    const double factor = slope / weight, bias = std::clamp(offset / factor, -0x1p30, 0x1p30);
    for (int shift = -kShifts; shift <= kShifts; ++shift) {
      for (int stray = -kStrays; stray <= kStrays; ++stray) {
        PixelMap map = {static_cast<int8_t>(weight),
                        static_cast<int32_t>(std::lround(bias)) + shift,
                        static_cast<float>(factor * (1 + stray * kStray) * output.scale)};
        map.misses = MissesOf(map, table, output, scales_in_float);
        if (map.misses < best.misses) best = map;
      }
    }
  }
  return best;
}

}  // namespace octavo
