// What 16-bit activations need beside the kernels that they share with 8-bit ones.
#pragma once

#include "kernels/portable/requantize.h"

namespace octavo::portable {

// range[2] -> qparams
template <class L>
void ChooseInt16QParams(L& launch, const Call& call) {
  const float* range = call.In<float>(0);
  QuantParams* qparams = call.Out<QuantParams>(0);
  launch.Once([=] OCTAVO_PORTABLE() { *qparams = Int16QParamsOf(range[0], range[1]); });
}

// x, qparams -> quantized values
template <class L>
void QuantizeToInt16(L& launch, const Call& call) {
  const float* x = call.In<float>(0);
  const QuantParams* qparams = call.In<QuantParams>(1);
  int16_t* quantized = call.Out<int16_t>(0);
  launch.Map(1, call.input(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    quantized[i] = static_cast<int16_t>(Quantize(x[i], *qparams, 16));
  });
}

// quantized values -> their high bytes with the zero point kUnsignedOffset, their low bytes with 0.
// A convolution runs on each, so it takes the tuned 8-bit kernels of every device. Tensor cores
// have no 16-bit integers.
template <class L>
void SplitBytes(L& launch, const Call& call) {
  const int16_t* x = call.In<int16_t>(0);
  uint8_t *high = call.Out<uint8_t>(0), *low = call.Out<uint8_t>(1);
  launch.Map(1, call.input(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    high[i] = static_cast<uint8_t>((x[i] >> 8) + kUnsignedOffset);
    low[i] = static_cast<uint8_t>(x[i]);
  });
}

// the accumulators of the high bytes, those of the low bytes -> int64 accumulators
template <class L>
void JoinAccumulators(L& launch, const Call& call) {
  const int32_t *high = call.In<int32_t>(0), *low = call.In<int32_t>(1);
  int64_t* y = call.Out<int64_t>(0);
  launch.Map(1, call.input(0).elements(),
             [=] OCTAVO_PORTABLE(int64_t, int64_t i) { y[i] = int64_t{high[i]} * 256 + low[i]; });
}

// As QuantizeBias, in int64. The offsets take out the zero point of the high bytes.
template <class L>
void QuantizeInt64Bias(L& launch, const Call& call) {
  const float *bias = call.In<float>(0), *scales = call.In<float>(2);
  const int8_t* w = call.In<int8_t>(1);
  const QuantParams* input = call.In<QuantParams>(3);
  int64_t *offsets = call.Out<int64_t>(0), *quantized = call.Out<int64_t>(1);
  const int64_t filters = call.input(1).shape[0], n = call.input(1).elements() / filters;
  launch.ReduceRows(
      filters, n, Sum<int32_t>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) { return Pair<int32_t>{w[r * n + c]}; },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<int32_t> total) {
        const float steps = RoundHalfAway(bias[r] / (input->scale * scales[r]));
        quantized[r] = static_cast<int64_t>(Clamp(steps, -0x1p38F, 0x1p38F));
        offsets[r] = quantized[r] - int64_t{total.first} * 256 * kUnsignedOffset;
      });
}

// quantized values, qparams -> their steps from the zero point
template <class T, class L>
void Center(L& launch, const Call& call) {
  const T* x = call.In<T>(0);
  const QuantParams* qparams = call.In<QuantParams>(1);
  int32_t* y = call.Out<int32_t>(0);
  launch.Map(1, call.input(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    y[i] = x[i] - static_cast<int32_t>(qparams->zero);
  });
}

// quantized values of a, quantized values of b, two Addends -> accumulators
template <class L>
void AddInt16(L& launch, const Call& call) {
  const int16_t *a = call.In<int16_t>(0), *b = call.In<int16_t>(1);
  const Addend* addends = call.In<Addend>(2);
  int32_t* y = call.Out<int32_t>(0);
  launch.Map(1, call.input(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    y[i] = addends[0].Rescale(a[i]) + addends[1].Rescale(b[i]);
  });
}

// A sum of up to 2^47 as a float. It works in halves, since AVX2 converts only 32 bits.
OCTAVO_PORTABLE inline float SumAsFloat(int64_t sum) {
  return Widen(static_cast<int32_t>(sum >> 16)) * 65536 + Widen(static_cast<int32_t>(sum & 0xFFFF));
}

// As Requantize, to int16. T is the type of the accumulators and of their offsets.
template <class T, class L>
void RequantizeToInt16(L& launch, const Call& call) {
  const int64_t n = call.output(0).columns();
  const T *accumulators = call.In<T>(0), *offsets = call.In<T>(1);
  const MultiplierTable table(call.In<int32_t>(2), n);
  const Limits* limits = call.In<Limits>(3);
  int16_t* quantized = call.Out<int16_t>(0);
  uint8_t* bits = call.Out<uint8_t>(1);
  float* min_max = call.Out<float>(2);
  const float low = call.attrs<ClampAttrs>().low, high = call.attrs<ClampAttrs>().high,
              dead_sum = low == 0 ? 0 : -kInfinity;
  launch.ReduceColumns(
      call.output(0).rows(), n, MinMax<float>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        const T sum = accumulators[r * n + c] + offsets[c];
        const int32_t steps =
            std::is_same_v<T, int64_t>
                ? RescaleRoundingOnce(sum, table.multiplier(c))
                : RescaleRoundingTwice(static_cast<int32_t>(sum), table.multiplier(c));
        const int32_t kept = Clamp(steps, limits->low, limits->high);
        quantized[r * n + c] = static_cast<int16_t>(kept);
        const float real = SumAsFloat(sum);
        const auto bit = static_cast<uint8_t>(1 << (r & 7)),
                   earlier = static_cast<uint8_t>(bit - 1);
        const uint8_t passes = ((kept == steps) & (real > dead_sum)) ? bit : 0;
        bits[(r >> 3) * n + c] = (bits[(r >> 3) * n + c] & earlier) | passes;
        return Pair<float>{real, real};
      },
      [=] OCTAVO_PORTABLE(int64_t c, Pair<float> total) {
        min_max[c] = Clamp(total.first * table.unit(c), low, high);
        min_max[n + c] = Clamp(total.second * table.unit(c), low, high);
      });
}

// As ScaleAccumulators, from int64.
template <class L>
void ScaleInt64Accumulators(L& launch, const Call& call) {
  const int64_t n = call.output(0).columns();
  const int64_t *accumulators = call.In<int64_t>(0), *offsets = call.In<int64_t>(1);
  const MultiplierTable table(call.In<int32_t>(2), n);
  float* y = call.Out<float>(0);
  launch.Map(call.output(0).rows(), n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    y[r * n + c] = SumAsFloat(accumulators[r * n + c] + offsets[c]) * table.unit(c);
  });
}

// input qparams -> the factor and the right shift that take a value to steps of 1 / (3 * 4096).
// LiteRT takes a scale within a thousandth of an octave of 2^-12, or for tanh of 2^-11, for that.
template <bool kTanh, class L>
void Int16TableMultiplier(L& launch, const Call& call) {
  const QuantParams* qparams = call.In<QuantParams>(0);
  Multiplier* result = call.Out<Multiplier>(0);
  launch.Once([=] OCTAVO_PORTABLE() {
    const float octaves = logf(qparams->scale) * (1 / logf(2)), nearest = roundf(octaves);
    if (fabsf(octaves - nearest) < 1e-3F && (nearest == -12 || (kTanh && nearest == -11))) {
      *result = {nearest == -12 ? 3 : 6, 0};
      return;
    }
    double factor = double{qparams->scale} * 4096 * 3;
    int32_t shift = 0;
    for (; factor <= INT16_MAX / 2.0 && shift <= 30; ++shift) factor *= 2;
    *result = {static_cast<int32_t>(Min<double>(factor, UINT16_MAX)), shift};
  });
}

// quantized values, that factor and shift, 2^16 * sigmoid(i / 24) for i up to 255 -> quantized
// values in steps of 2^-15. The table is interpolated, and serves tanh(x) as 2 * sigmoid(2 * x)
// - 1.
template <bool kTanh, class L>
void Int16Sigmoid(L& launch, const Call& call) {
  const int16_t* x = call.In<int16_t>(0);
  const Multiplier* scaling = call.In<Multiplier>(1);
  const int32_t* table = call.In<int32_t>(2);
  int16_t* y = call.Out<int16_t>(0);
  launch.Map(1, call.input(0).elements(), [=] OCTAVO_PORTABLE(int64_t, int64_t i) {
    constexpr int kFraction = kTanh ? 8 : 9;
    const auto half_step = static_cast<int32_t>((uint32_t{1} << scaling->exponent) >> 1);
    const int32_t at = (x[i] * scaling->mantissa + half_step) >> scaling->exponent,
                  size = Max(at, -at);
    const int32_t entry = Min(size >> kFraction, 254), part = size & ((1 << kFraction) - 1);
    const int32_t between = (table[entry] << kFraction) + part * (table[entry + 1] - table[entry]);
    const int32_t upper = size >> kFraction <= 254 ? between : kTanh ? 0xFFFF << 8 : 0x7FFF << 10;
    y[i] = static_cast<int16_t>(
        kTanh ? (at >= 0 ? upper - (1 << 23) + 128 : (1 << 23) - upper + 127) >> 8
              : (at >= 0 ? upper + 512 : (1 << 25) - upper + 511) >> 10);
  });
}

template <class L>
void AddInt16Kernels(KernelTable<L>& table) {
  table.template Add<float>("int16_qparams", ChooseInt16QParams<L>);
  table.template Add<float>("quantize:int16", QuantizeToInt16<L>);
  table.template Add<int16_t>("split_bytes", SplitBytes<L>);
  table.template Add<int32_t>("join_accumulators", JoinAccumulators<L>);
  table.template Add<float>("quantize_bias:int16", QuantizeInt64Bias<L>);
  table.template Add<uint8_t>("center", Center<uint8_t, L>);
  table.template Add<int16_t>("center", Center<int16_t, L>);
  table.template Add<int16_t>("add_accumulators", AddInt16<L>);
  table.template Add<int32_t>("requantize:int16", RequantizeToInt16<int32_t, L>);
  table.template Add<int64_t>("requantize:int16", RequantizeToInt16<int64_t, L>);
  table.template Add<int64_t>("scale_accumulators", ScaleInt64Accumulators<L>);
  table.template Add<float>("int16_sigmoid_multiplier", Int16TableMultiplier<false, L>);
  table.template Add<float>("int16_tanh_multiplier", Int16TableMultiplier<true, L>);
  table.template Add<int16_t>("sigmoid", Int16Sigmoid<false, L>);
  table.template Add<int16_t>("tanh", Int16Sigmoid<true, L>);
}

inline Signatures Int16Signatures() {
  return {
      {"int16_qparams", "F32 range[2]", "F32 qparams[2]"},
      {"quantize:int16", "F32 x, F32 qparams[2]", "I16 y[=]"},
      {"split_bytes", "I16 x", "U8 high[=], U8 low[=]"},
      {"join_accumulators", "I32 high, I32 low[=]", "I64 accumulators[=]"},
      {"quantize_bias:int16", "F32 bias, I8 weights, F32 scales[=], F32 qparams[2]",
       "I64 offsets[=], I64 quantized[=]"},
      {"center", "U8|I16 x, F32 qparams[2]", "I32 accumulators[=]"},
      {"add_accumulators", "I16 a, I16 b[=], I32 addends[6]", "I32 accumulators[=]"},
      {"requantize:int16", "I32|I64 accumulators, Same offsets[C], I32 multipliers, I32 limits[4]",
       "I16 y[=], U8 mask, F32 min_max", AttributeNames<ClampAttrs>()},
      {"scale_accumulators", "I64 accumulators, I64 offsets[C], I32 multipliers", "F32 y[=]"},
      {"int16_sigmoid_multiplier int16_tanh_multiplier", "F32 qparams[2]", "I32 multiplier[2]"},
      {"sigmoid tanh", "I16 x, I32 multiplier[2], I32 table[256]", "I16 y[=]"}};
}

}  // namespace octavo::portable
