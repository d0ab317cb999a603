#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "graph/ops/attributes.h"

namespace octavo {

// Where each output position lies in the input, along one axis. The arithmetic is LiteRT's.
struct ResizeAxis {
  // The output is `share` of pixel `high`, and the rest of `low`.
  struct Between {
    int32_t low, high;
    float share;
  };

  bool corners() const { return alignment == Alignment::kCorners && out > 1; }
  float Step() const {
    return corners() ? static_cast<float>(in - 1) / static_cast<float>(out - 1)
                     : static_cast<float>(in) / static_cast<float>(out);
  }

  int32_t Nearest(int32_t i) const {
    const float at = (static_cast<float>(i) + (alignment == Alignment::kEdges ? 0.5F : 0)) * Step();
    return std::min(in - 1,
                    static_cast<int32_t>(alignment == Alignment::kCorners ? std::round(at) : at));
  }

  Between Linear(int32_t i) const {
    const float half = alignment == Alignment::kEdges ? 0.5F : 0;
    const float at = std::clamp((static_cast<float>(i) + half) * Step() - half, 0.0F,
                                static_cast<float>(in - 1));
    const auto low = static_cast<int32_t>(at);
    return {low, std::min(low + 1, in - 1), at - static_cast<float>(low)};
  }

  // For quantized values, positions have ten fraction bits, and drift from the exact ones as they
  // add up.
  int64_t FixedPosition(int64_t i) const {
    const int64_t from = corners() ? in - 1 : in, to = corners() ? out - 1 : out,
                  step = (1024 * from + to / 2) / to;
    return i * step + (alignment == Alignment::kEdges ? step / 2 - 512 : 0);
  }
  Between LinearForQuantized(int32_t i) const {
    const int64_t at = FixedPosition(i), low = std::max<int64_t>(at / 1024, 0);
    return {static_cast<int32_t>(low),
            static_cast<int32_t>(std::min<int64_t>((at + 1023) / 1024, in - 1)),
            static_cast<float>(at - 1024 * low) / 1024};
  }

  // XNNPACK finds positions in float32, and keeps eleven bits of the share.
  Between LinearForXnnpack(int32_t i) const {
    const float offset = alignment == Alignment::kEdges ? 0.5F * Step() - 0.5F : 0;
    const float at =
        std::clamp(static_cast<float>(i) * Step() + offset, 0.0F, static_cast<float>(in - 1));
    const auto low = static_cast<int32_t>(at);
    return {low, std::min(low + 1, in - 1),
            std::rint((at - static_cast<float>(low)) * 2048) / 2048};
  }

  int32_t in, out;
  Alignment alignment;
};

}  // namespace octavo
