// Quantization parameters (qparams: a scale and a zero point), and the integer arithmetic of
// LiteRT's reference kernels.
#pragma once

#include "kernels/portable/numbers.h"

namespace octavo {

// Activations of 8 bits are stored as uint8: the int8 value that a runtime sees, plus this. Those
// of 16 bits are stored as int16, and their zero point is 0.
inline constexpr int kUnsignedOffset = 128;
inline constexpr int kQuantMax = 255;
inline constexpr int kWeightQuantMax = 127;

// The least and the greatest stored value of an activation of so many bits.
struct StoredRange {
  OCTAVO_PORTABLE explicit StoredRange(int bits)
      : least(bits == 16 ? INT16_MIN : 0), greatest(bits == 16 ? INT16_MAX : kQuantMax) {}

  float least, greatest;
};

// A quantized value q stands for scale * (q - zero). Stored as a float32 tensor of two values.
struct QuantParams {
  float scale;
  float zero;  // A whole number from 0 to kQuantMax.
};

// Of a 16-bit value from -1 to 1, such as a sigmoid's.
inline constexpr QuantParams kInt16UnitQParams = {0x1p-15F, 0};

// A narrower range says only that its tensor was dead when it was seen.
inline constexpr float kLeastRangeWidth = 1e-5F;

// The qparams that cover [low, high] and zero, and hold zero exactly. A dead range counts as
// [0, 1].
OCTAVO_PORTABLE inline QuantParams QParamsOf(float low, float high) {
  low = Min(0.0F, low);
  const float width = Max(0.0F, high) - low;
  if (width < kLeastRangeWidth) return {1.0F / kQuantMax, 0};
  const float scale = width / kQuantMax;
  return {scale, Clamp<float>(RoundHalfAway(-low / scale), 0, kQuantMax)};
}

// The same with zero in the middle, which is the zero point 0 of int8.
OCTAVO_PORTABLE inline QuantParams SymmetricQParamsOf(float low, float high) {
  const float reach = Max(-low, high);
  return {(reach < kLeastRangeWidth ? 1.0F : reach) / (kQuantMax - kUnsignedOffset),
          kUnsignedOffset};
}

OCTAVO_PORTABLE inline QuantParams Int16QParamsOf(float low, float high) {
  const float reach = Max(-low, high);
  return {(reach < kLeastRangeWidth ? 1.0F : reach) / INT16_MAX, 0};
}

OCTAVO_PORTABLE inline int32_t Quantize(float x, QuantParams qparams, int bits = 8) {
  const StoredRange stored(bits);
  return static_cast<int32_t>(
      Clamp(RoundHalfAway(x / qparams.scale) + qparams.zero, stored.least, stored.greatest));
}

// As ONNX's QuantizeLinear rounds.
OCTAVO_PORTABLE inline int32_t QuantizeTiesToEven(float x, QuantParams qparams) {
  return static_cast<int32_t>(Clamp<float>(rintf(x / qparams.scale) + qparams.zero, 0, kQuantMax));
}

OCTAVO_PORTABLE inline float Dequantize(int32_t quantized, QuantParams qparams) {
  return qparams.scale * (Widen(quantized) - qparams.zero);
}

// The real factor mantissa * 2^(exponent - 31), in the form that integer runtimes use.
struct Multiplier {
  int32_t mantissa;  // Zero, or in [2^30, 2^31).
  int32_t exponent;
};

OCTAVO_PORTABLE inline Multiplier MultiplierOf(double factor) {
  int exponent = 0;
  const double fraction = frexp(factor, &exponent);
  if (!(fraction >= 0.5 && fraction < 1)) return {0, 0};
  auto mantissa = static_cast<int64_t>(round(fraction * 0x1p31));
  if (mantissa == int64_t{1} << 31) {
    mantissa /= 2;
    ++exponent;
  }
  if (exponent < -31) return {0, 0};
  return {static_cast<int32_t>(mantissa), Min(exponent, 30)};
}

// From the scales of two factors to that of their product. LiteRT's MUL works this out in double,
// as does TFLite Micro's BATCH_MATMUL. LiteRT's first multiplies in float32.
OCTAVO_PORTABLE inline Multiplier MulMultiplier(float a, float b, float y) {
  return MultiplierOf(double{a} * b / y);
}

OCTAVO_PORTABLE inline Multiplier ProductMultiplier(float a, float b, float y) {
  return MultiplierOf(double{a * b} / y);
}

// Scales a sum as LiteRT's reference kernels do. They round twice: the product to 31 bits with
// ties up, then the shift with ties away from zero. One exact rounding would differ on about one
// output in a thousand, so this must not be simplified.
// The caller adds the zero point and clamps. As in LiteRT, a left shift may wrap around.
OCTAVO_PORTABLE inline int32_t RescaleRoundingTwice(int32_t sum, Multiplier multiplier) {
  const int32_t left = Max(multiplier.exponent, 0), right = left - multiplier.exponent;
  const auto shifted = static_cast<int32_t>(static_cast<uint32_t>(sum) << left);
  const int64_t product = int64_t{shifted} * multiplier.mantissa + (1 << 30);
  const auto high = static_cast<int32_t>(static_cast<uint64_t>(product) >> 31);
  const uint32_t half = (uint32_t{1} << right) >> 1;
  const auto size = static_cast<int32_t>((static_cast<uint32_t>(Max(high, -high)) + half) >> right);
  return high < 0 ? -size : size;
}

// Scales the 64-bit sum of a convolution of 16-bit activations as LiteRT does: by 15 bits of the
// mantissa, with one rounding.
OCTAVO_PORTABLE inline int32_t RescaleRoundingOnce(int64_t sum, Multiplier multiplier) {
  const int64_t mantissa =
      Min<int64_t>((int64_t{multiplier.mantissa} + (1 << 15)) >> 16, INT16_MAX);
  const int shift = Max(15 - multiplier.exponent, 1);
  return static_cast<int32_t>((sum * mantissa + (int64_t{1} << (shift - 1))) >> shift);
}

// A float32 factor, whose bits the mantissa holds.
OCTAVO_PORTABLE inline Multiplier InFloat32(float factor) { return {BitCast<int32_t>(factor), 0}; }

// Scales a sum by such a factor, as ONNX Runtime and XNNPACK do.
OCTAVO_PORTABLE inline int32_t RescaleInFloat(int32_t sum, Multiplier multiplier) {
  return static_cast<int32_t>(
      rintf(Clamp(Widen(sum) * BitCast<float>(multiplier.mantissa), -0x1p20F, 0x1p20F)));
}

// How each channel's accumulators reach the output's scale: an int32 tensor [kRows, channels].
class MultiplierTable {
 public:
  static constexpr int kRows = 3;

  OCTAVO_PORTABLE MultiplierTable(const int32_t* table, int64_t channels)
      : mantissas_(table), exponents_(table + channels), units_(table + 2 * channels) {}

  // `unit` is the real value of a sum of one.
  OCTAVO_PORTABLE static void Write(int32_t* table, int64_t channels, int64_t channel,
                                    Multiplier multiplier, float unit) {
    table[channel] = multiplier.mantissa;
    table[channels + channel] = multiplier.exponent;
    table[2 * channels + channel] = BitCast<int32_t>(unit);
  }
  OCTAVO_PORTABLE Multiplier multiplier(int64_t c) const { return {mantissas_[c], exponents_[c]}; }
  OCTAVO_PORTABLE float unit(int64_t c) const { return BitCast<float>(units_[c]); }

 private:
  const int32_t *mantissas_, *exponents_, *units_;
};

// LiteRT's ADD first brings both inputs to a common scale, with this many fraction bits.
inline constexpr int kAddShift = 20;
inline constexpr int kInt16AddShift = 15;

// One input of an integer addition. Stored as an int32 tensor of three values.
struct Addend {
  int32_t zero;
  Multiplier multiplier;

  OCTAVO_PORTABLE int32_t Rescale(uint8_t quantized) const {
    return RescaleRoundingTwice((quantized - zero) * (1 << kAddShift), multiplier);
  }
  OCTAVO_PORTABLE int32_t Rescale(int16_t quantized) const {
    return RescaleRoundingTwice(quantized * (1 << kInt16AddShift), multiplier);
  }
};

}  // namespace octavo
