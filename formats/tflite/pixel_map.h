// The map from the bytes of an image to a quantized input, as one integer multiply-add.
#pragma once

#include <array>

#include "kernels/portable/quant_params.h"

namespace octavo {

// The quantized input for each value of one channel.
using ByteTable = std::array<uint8_t, kQuantMax + 1>;

// A 1x1 convolution of one channel, for an input whose scale is 1.
struct PixelMap {
  int8_t weight = 0;
  int32_t bias = 0;
  float weight_scale = 1;
  int misses = kQuantMax + 1;  // The entries of the table that it does not give.
};

// `table` rounds slope * pixel + offset, in steps from the zero point of `output`. The convolution
// rounds otherwise, so its numbers are searched for near those.
PixelMap FitPixelMap(const ByteTable& table, double slope, double offset, QuantParams output,
                     bool scales_in_float);

}  // namespace octavo
