// What the GPU's tuned kernels ask of their operands. The fusion pass keeps to it.
#pragma once

#include <cstdint>
#include <string_view>

namespace octavo {

inline constexpr int kOldestTunedCapability = 80;

// Activations and gradients come in multiples of so many channels.
inline constexpr int kVectorChannels = 8;
// Tensor cores are fed so many bytes at a time, so a convolution's input pixels are multiples.
inline constexpr int kVectorBytes = 16;
// Offsets are 32-bit, with room for windows that reach past a tensor.
inline constexpr int64_t kMostTunedElements = int64_t{1} << 29;
inline constexpr int kMostGradientStride = 4;

inline bool IsTuned(std::string_view kernel) { return kernel.starts_with("tuned_"); }

}  // namespace octavo
