// The passes over activations that lie between two integer convolutions.
#pragma once

#include "kernels/portable/launch.h"
#include "kernels/portable/quant_params.h"

namespace octavo::portable {

// LiteRT's arithmetic, or that of ONNX and XNNPACK, in float32 with ties to even.
enum class Rounding { kLiteRt, kToEven };

// x, qparams -> quantized values
template <Rounding kRounding, class L>
void QuantizeValues(L& launch, const Call& call) {
  const float* x = call.In<float>(0);
  const QuantParams* qparams = call.In<QuantParams>(1);
  uint8_t* quantized = call.Out<uint8_t>(0);
  launch.Map(1, call.input(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    quantized[i] =
        static_cast<uint8_t>(kRounding == Rounding::kLiteRt ? Quantize(x[i], *qparams)
                                                            : QuantizeTiesToEven(x[i], *qparams));
  });
}

// dy, x, qparams -> dx, in float32. The straight-through estimator.
template <class T, class L>
void QuantizeGradient(L& launch, const Call& call) {
  const T* dy = call.In<T>(0);
  const float* x = call.In<float>(1);
  const QuantParams* qparams = call.In<QuantParams>(2);
  float* dx = call.Out<float>(0);
  const StoredRange stored(call.attrs<WidthAttrs>().activation_bits);
  launch.Map(1, call.input(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    const float steps = RoundHalfAway(x[i] / qparams->scale) + qparams->zero,
                gradient = Widen(dy[i]);
    dx[i] = steps >= stored.least && steps <= stored.greatest ? gradient : 0.0F;
  });
}

template <class Stored, class T, class L>
void DequantizeTo(L& launch, const Call& call) {
  const Stored* quantized = call.In<Stored>(0);
  const QuantParams* qparams = call.In<QuantParams>(1);
  T* y = call.Out<T>(0);
  launch.Map(1, call.input(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    y[i] = Narrow<T>(Dequantize(quantized[i], *qparams));
  });
}

// quantized values, qparams -> y
template <class Stored, class L>
void DequantizeValues(L& launch, const Call& call) {
  if (call.output(0).dtype == DType::kFloat32) return DequantizeTo<Stored, float>(launch, call);
  DequantizeTo<Stored, BFloat16>(launch, call);
}

// Sources of int32 accumulators. Each takes the first kInputs inputs of a call.

// accumulators
struct StoredAccumulators {
  static constexpr int kInputs = 1;
  explicit StoredAccumulators(const Call& call) : accumulators(call.In<int32_t>(0)) {}
  OCTAVO_PORTABLE int32_t operator()(int64_t i) const { return accumulators[i]; }
  const int32_t* accumulators;
};

// quantized values, qparams
struct CenteredValues {
  static constexpr int kInputs = 2;
  explicit CenteredValues(const Call& call)
      : quantized(call.In<uint8_t>(0)), qparams(call.In<QuantParams>(1)) {}
  OCTAVO_PORTABLE int32_t operator()(int64_t i) const {
    return quantized[i] - static_cast<int32_t>(qparams->zero);
  }
  const uint8_t* quantized;
  const QuantParams* qparams;
};

// quantized values of a, quantized values of b, two Addends
struct AddedValues {
  static constexpr int kInputs = 3;
  explicit AddedValues(const Call& call)
      : a(call.In<uint8_t>(0)), b(call.In<uint8_t>(1)), addends(call.In<Addend>(2)) {}
  OCTAVO_PORTABLE int32_t operator()(int64_t i) const {
    return addends[0].Rescale(a[i]) + addends[1].Rescale(b[i]);
  }
  const uint8_t *a, *b;
  const Addend* addends;
};

// Where an activation function and the quantized range cut values off. Stored as four int32 values.
struct Limits {
  int32_t zero, low, high;
  int32_t dead_sum;  // Accumulators up to this one are zeroed by a ReLU, though they may round to
                     // `low`.
};

// qparams -> Limits, for an activation that clamps to the attributes `low` and `high`.
template <class L>
void QuantizedLimits(L& launch, const Call& call) {
  const QuantParams* qparams = call.In<QuantParams>(0);
  Limits* limits = call.Out<Limits>(0);
  const float low = call.attrs<ClampAttrs>().low, high = call.attrs<ClampAttrs>().high;
  const int bits = call.attrs<WidthAttrs>().activation_bits;
  launch.Once([=] OCTAVO_PORTABLE() {
    *limits = {static_cast<int32_t>(qparams->zero), Quantize(low, *qparams, bits),
               Quantize(high, *qparams, bits), low == 0 ? 0 : INT32_MIN};
  });
}

// (Source's inputs), offsets[C], MultiplierTable, Limits -> y, in-range bits, min_max[2 * C]
// The bit of row r and column c is bit r % 8 of byte [r / 8, c]. The min and max are real values,
// after the activation function and before saturation.
template <class Source, Rounding kRounding, class L>
void Requantize(L& launch, const Call& call) {
  const int64_t n = call.output(0).columns();
  const Source source(call);
  const int32_t* offsets = call.In<int32_t>(Source::kInputs);
  const MultiplierTable table(call.In<int32_t>(Source::kInputs + 1), n);
  const Limits* limits = call.In<Limits>(Source::kInputs + 2);
  uint8_t *quantized = call.Out<uint8_t>(0), *bits = call.Out<uint8_t>(1);
  float* min_max = call.Out<float>(2);
  const float low = call.attrs<ClampAttrs>().low, high = call.attrs<ClampAttrs>().high;
  launch.ReduceColumns(
      call.output(0).rows(), n, MinMax<int32_t>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        const auto sum =
            static_cast<int32_t>(static_cast<uint32_t>(source(r * n + c)) + offsets[c]);
        const int32_t steps = kRounding == Rounding::kLiteRt
                                  ? RescaleRoundingTwice(sum, table.multiplier(c))
                                  : RescaleInFloat(sum, table.multiplier(c));
        const int32_t kept = Clamp(steps, limits->low - limits->zero, limits->high - limits->zero);
        quantized[r * n + c] = static_cast<uint8_t>(kept + limits->zero);
        const auto bit = static_cast<uint8_t>(1 << (r & 7)),
                   earlier = static_cast<uint8_t>(bit - 1);
        const uint8_t passes = ((kept == steps) & (sum > limits->dead_sum)) ? bit : 0;
        bits[(r >> 3) * n + c] = (bits[(r >> 3) * n + c] & earlier) | passes;
        return Pair<int32_t>{sum, sum};
      },
      [=] OCTAVO_PORTABLE(int64_t c, Pair<int32_t> total) {
        min_max[c] = Clamp(Widen(total.first) * table.unit(c), low, high);
        min_max[n + c] = Clamp(Widen(total.second) * table.unit(c), low, high);
      });
}

// accumulators, offsets[C], MultiplierTable -> the real values that they stand for
template <class L>
void ScaleAccumulators(L& launch, const Call& call) {
  const int64_t n = call.output(0).columns();
  const int32_t *accumulators = call.In<int32_t>(0), *offsets = call.In<int32_t>(1);
  const MultiplierTable table(call.In<int32_t>(2), n);
  float* y = call.Out<float>(0);
  launch.Map(call.output(0).rows(), n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    y[r * n + c] =
        Widen(static_cast<int32_t>(static_cast<uint32_t>(accumulators[r * n + c]) + offsets[c])) *
        table.unit(c);
  });
}

// dy, in-range bits -> the gradient of the accumulators' real values, and its total per channel.
// This is the straight-through estimator.
template <class T, class L>
void RequantizeGradient(L& launch, const Call& call) {
  const T* dy = call.In<T>(0);
  const uint8_t* bits = call.In<uint8_t>(1);
  T* daccumulators = call.Out<T>(0);
  float* dbias = call.Out<float>(1);
  const int64_t n = call.input(0).columns();
  launch.ReduceColumns(
      call.input(0).rows(), n, Sum<float>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        const T gradient = dy[r * n + c];
        const T passed = (bits[(r >> 3) * n + c] & (1 << (r & 7))) != 0 ? gradient : T{};
        daccumulators[r * n + c] = passed;
        return Pair<float>{Widen(passed)};
      },
      [=] OCTAVO_PORTABLE(int64_t c, Pair<float> total) { dbias[c] = total.first; });
}

template <class L>
void AddRequantizeKernels(KernelTable<L>& table) {
  table.template Add<float>("quantize", QuantizeValues<Rounding::kLiteRt, L>);
  table.template Add<float>("quantize:onnx", QuantizeValues<Rounding::kToEven, L>);
  table.template Add<float>("quantize_gradient", QuantizeGradient<float, L>);
  table.template Add<BFloat16>("quantize_gradient", QuantizeGradient<BFloat16, L>);
  table.template Add<uint8_t>("dequantize", DequantizeValues<uint8_t, L>);
  table.template Add<int16_t>("dequantize", DequantizeValues<int16_t, L>);
  table.template Add<float>("quantized_limits", QuantizedLimits<L>);
  table.template Add<int32_t>("requantize", Requantize<StoredAccumulators, Rounding::kLiteRt, L>);
  table.template Add<int32_t>("requantize:float",
                              Requantize<StoredAccumulators, Rounding::kToEven, L>);
  table.template Add<int32_t>("scale_accumulators", ScaleAccumulators<L>);
  table.template Add<uint8_t>("center+requantize",
                              Requantize<CenteredValues, Rounding::kLiteRt, L>);
  table.template Add<uint8_t>("add_accumulators+requantize",
                              Requantize<AddedValues, Rounding::kLiteRt, L>);
  table.template Add<float>("requantize_gradient", RequantizeGradient<float, L>);
  table.template Add<BFloat16>("requantize_gradient", RequantizeGradient<BFloat16, L>);
}

inline Signatures RequantizeSignatures() {
  return {{"quantized_limits", "F32 qparams[2]", "I32 limits[4]",
           AttributeNames<ClampAttrs, WidthAttrs>()},
          {"quantize quantize:onnx", "F32 x, F32 qparams[2]", "U8 y[=]"},
          {"quantize_gradient", "Float dy, F32 x[=], F32 qparams[2]", "F32 dx[=]",
           AttributeNames<WidthAttrs>()},
          {"dequantize", "U8|I16 x, F32 qparams[2]", "Float y[=]"},
          {"requantize requantize:float",
           "I32 accumulators, I32 offsets, I32 multipliers, I32 limits[4]",
           "U8 y[=], U8 mask, F32 min_max", AttributeNames<ClampAttrs>()},
          {"center+requantize", "U8 x, F32 qparams[2], I32 offsets, I32 multipliers, I32 limits[4]",
           "U8 y[=], U8 mask, F32 min_max", AttributeNames<ClampAttrs>()},
          {"add_accumulators+requantize",
           "U8 a, U8 b[=], I32 addends[6], I32 offsets, I32 multipliers, I32 limits[4]",
           "U8 y[=], U8 mask, F32 min_max", AttributeNames<ClampAttrs>()},
          {"requantize_gradient", "Float dy, U8 mask", "Same daccumulators[=], F32 dbias[C]"},
          {"scale_accumulators", "I32 accumulators, I32 offsets[C], I32 multipliers", "F32 y[=]"}};
}

}  // namespace octavo::portable
