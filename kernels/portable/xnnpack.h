// The kernels that stand in for LiteRT's where XNNPACK rounds otherwise.
#pragma once

#include "kernels/portable/integer_activations.h"
#include "kernels/portable/quantization.h"
#include "kernels/portable/xnnpack_arithmetic.h"

namespace octavo::portable {

// qparams of a, qparams of b, output qparams -> MultiplierTable, in float32
template <class L>
void XnnpackMulMultipliers(L& launch, const Call& call) {
  const QuantParams *a = call.In<QuantParams>(0), *b = call.In<QuantParams>(1),
                    *y = call.In<QuantParams>(2);
  int32_t* table = call.Out<int32_t>(0);
  const int64_t n = call.output(0).columns();
  launch.Once([=] OCTAVO_PORTABLE() {
    const float unit = a->scale * b->scale,
                factor = unit / xnnpack::ScaleOfProduct(*a, *b, y->scale);
    for (int64_t c = 0; c < n; ++c) MultiplierTable::Write(table, n, c, InFloat32(factor), unit);
  });
}

OCTAVO_PORTABLE inline Multiplier XnnpackProductMultiplier(float a, float b, float y) {
  return InFloat32(a * b / y);
}

// input qparams, output qparams -> MultiplierTable
template <class L>
void XnnpackRescaleMultipliers(L& launch, const Call& call) {
  const QuantParams *x = call.In<QuantParams>(0), *y = call.In<QuantParams>(1);
  int32_t* table = call.Out<int32_t>(0);
  const int64_t n = call.output(0).columns();
  launch.Map(1, n, [=] OCTAVO_PORTABLE(int64_t, int64_t c) {
    const float factor = x->scale / y->scale;
    MultiplierTable::Write(table, n, c,
                           xnnpack::TakesRescaling(factor)
                               ? xnnpack::InEightBits(factor)
                               : MultiplierOf(double{x->scale} / y->scale),
                           x->scale);
  });
}

// input qparams, output qparams -> MultiplierTable, in float32, with the division by the attribute
// `count` in it. It is that of a convolution whose weights are all 1 / count.
template <class L>
void XnnpackMeanMultipliers(L& launch, const Call& call) {
  const QuantParams *x = call.In<QuantParams>(0), *y = call.In<QuantParams>(1);
  int32_t* table = call.Out<int32_t>(0);
  const int64_t n = call.output(0).columns();
  const float count = Widen(call.attrs<CountAttrs>().count);
  launch.Map(1, n, [=] OCTAVO_PORTABLE(int64_t, int64_t c) {
    MultiplierTable::Write(table, n, c, InFloat32(x->scale * (1 / count) / y->scale),
                           x->scale / count);
  });
}

// Each input is multiplied by a whole number of up to 21 bits, and the sum is shifted once, with
// ties up.
OCTAVO_PORTABLE inline Addition XnnpackAddition(QuantParams a, QuantParams b, float scale,
                                                int shift_otherwise) {
  const float of_a = a.scale / scale, of_b = b.scale / scale;
  if (!xnnpack::TakesAddend(of_a) || !xnnpack::TakesAddend(of_b))
    return LiteRtAddition(a, b, scale, shift_otherwise);
  const int shift = 20 - ilogbf(Max(of_a, of_b));
  const auto addend = [=](QuantParams x, float ratio) {
    return Addend{static_cast<int32_t>(x.zero),
                  {static_cast<int32_t>(rintf(ldexpf(ratio, shift))) << 9, 2}};
  };
  return {addend(a, of_a), addend(b, of_b), {1 << (31 - shift), 0}, ldexpf(scale, -shift)};
}

// The int8 zero point is added in float32, before the rounding.
OCTAVO_PORTABLE inline int32_t XnnpackSigmoid(int32_t steps, float from, float /*to*/) {
  const auto y = static_cast<float>(1 / (1 + exp(-double{from * Widen(steps)})));
  return static_cast<int32_t>(rintf(y * 256 - kUnsignedOffset)) + kUnsignedOffset;
}

OCTAVO_PORTABLE inline int32_t XnnpackTanh(int32_t steps, float from, float /*to*/) {
  return static_cast<int32_t>(rintf(tanhf(from * Widen(steps)) * 128));
}

OCTAVO_PORTABLE inline Sides XnnpackLeakySides(float from, float to, float slope) {
  const float above = from / to, below = above * slope;
  if (!xnnpack::TakesRescaling(above) || !xnnpack::TakesRescaling(fabsf(below)))
    return SidesIn<double>(from, to, slope);
  return {xnnpack::InEightBits(above), xnnpack::InEightBits(below)};
}

// XNNPACK has no integer PReLU. But that is slope * x + (1 - slope) * relu(x), which a depthwise
// convolution of two taps computes with one rounding.
// slopes[C] -> quantized weights[2, C], scales[C]. The two weights of a channel add up to one.
template <class L>
void SlopesAsTaps(L& launch, const Call& call) {
  const float* slopes = call.In<float>(0);
  int8_t* taps = call.Out<int8_t>(0);
  float* scales = call.Out<float>(1);
  const int64_t n = call.input(0).elements();
  launch.Map(1, n, [=] OCTAVO_PORTABLE(int64_t, int64_t c) {
    const float slope = Clamp<float>(slopes[c], 1 - kWeightQuantMax, kWeightQuantMax);
    const float one = floorf(kWeightQuantMax / Max(1.0F, Max(slope, 1 - slope)));
    taps[c] = static_cast<int8_t>(RoundHalfAway(slope * one));
    taps[n + c] = static_cast<int8_t>(static_cast<int32_t>(one) - taps[c]);
    scales[c] = 1 / one;
  });
}

// quantized values, input qparams, output qparams, those weights, their MultiplierTable ->
// quantized values
template <class L>
void PreluByTaps(L& launch, const Call& call) {
  const uint8_t* x = call.In<uint8_t>(0);
  const QuantParams *from = call.In<QuantParams>(1), *to = call.In<QuantParams>(2);
  const int8_t* taps = call.In<int8_t>(3);
  const int64_t n = call.input(0).columns();
  const MultiplierTable table(call.In<int32_t>(4), n);
  uint8_t* y = call.Out<uint8_t>(0);
  launch.Map(call.input(0).rows(), n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    const int32_t steps = x[r * n + c] - static_cast<int32_t>(from->zero);
    y[r * n + c] = QuantizedAt(
        RescaleInFloat(steps * taps[c] + Max(steps, 0) * taps[n + c], table.multiplier(c)), *to);
  });
}

template <class L>
void AddXnnpackKernels(KernelTable<L>& table) {
  table.template Add<float>("mul_multipliers:xnnpack", XnnpackMulMultipliers<L>);
  table.template Add<float>("batch_matmul_multipliers:xnnpack",
                            ProductMultipliers<XnnpackProductMultiplier, L>);
  table.template Add<float>("rescale_multipliers:xnnpack", XnnpackRescaleMultipliers<L>);
  table.template Add<float>("mean_multipliers:xnnpack", XnnpackMeanMultipliers<L>);
  table.template Add<float>("add_multipliers:xnnpack", AddMultipliers<XnnpackAddition, L>);
  table.template Add<float>("slope_multipliers:xnnpack", SlopeMultipliers<XnnpackLeakySides, L>);
  table.template Add<float>("sigmoid_table:xnnpack", Tabulate<XnnpackSigmoid, L>);
  table.template Add<float>("tanh_table:xnnpack", Tabulate<XnnpackTanh, L>);
  table.template Add<float>("slopes_as_taps", SlopesAsTaps<L>);
  table.template Add<uint8_t>("prelu_by_taps", PreluByTaps<L>);
}

// The other kernels share the signatures of LiteRT's.
inline Signatures XnnpackSignatures() {
  return {
      {"slopes_as_taps", "F32 slopes", "I8 taps, F32 scales[=]"},
      {"prelu_by_taps",
       "U8 x, F32 input_qparams[2], F32 output_qparams[2], I8 taps, I32 multipliers", "U8 y[=]"}};
}

}  // namespace octavo::portable
