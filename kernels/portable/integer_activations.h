// The functions of activations.h, on quantized values.
#pragma once

#include "kernels/portable/activations.h"
#include "kernels/portable/fixed_point.h"

namespace octavo::portable {

template <class T = uint8_t>
OCTAVO_PORTABLE T QuantizedAt(int32_t steps, QuantParams qparams) {
  if constexpr (std::is_same_v<T, int16_t>) {
    return static_cast<int16_t>(Clamp(steps, INT16_MIN, INT16_MAX));
  } else {
    return static_cast<uint8_t>(Clamp(
        Clamp(steps, -kQuantMax, kQuantMax) + static_cast<int32_t>(qparams.zero), 0, kQuantMax));
  }
}

// LiteRT fills its table with the C library's function, whose last bit decides ties.
struct LibrarySigmoid {
  OCTAVO_PORTABLE static float Of(float x) { return 1 / (1 + expf(-x)); }
};

// Each of these gives the output's steps from zero for those of an input, from the two scales.
template <class F>
OCTAVO_PORTABLE int32_t RoundedFromFloat(int32_t steps, float from, float to) {
  return static_cast<int32_t>(RoundHalfAway(F::Of(from * Widen(steps)) * (1 / to)));
}

template <bool kIsTanh>
OCTAVO_PORTABLE int32_t InFixedPoint(int32_t steps, float from, float /*to*/) {
  return fixed_point::SigmoidOrTanh(steps, from, kIsTanh);
}

// input qparams, output qparams -> the quantized output for each quantized input
template <int32_t (*kSteps)(int32_t, float, float), class L>
void Tabulate(L& launch, const Call& call) {
  const QuantParams *x = call.In<QuantParams>(0), *y = call.In<QuantParams>(1);
  uint8_t* table = call.Out<uint8_t>(0);
  launch.Map(kQuantMax + 1, 1, [=] OCTAVO_PORTABLE(int64_t q, int64_t) {
    table[q] =
        QuantizedAt(kSteps(static_cast<int32_t>(Widen(q) - x->zero), x->scale, y->scale), *y);
  });
}

// For each side of zero.
struct Sides {
  Multiplier above, below;
};

// LiteRT's PRELU works these out in float32. Its LEAKY_RELU, and TFLite Micro, do so in double.
template <class Real>
OCTAVO_PORTABLE Sides SidesIn(float from, float to, float slope) {
  return {MultiplierOf(Real{from} / to), MultiplierOf(Real{from} * slope / to)};
}

// input qparams, output qparams, the scale of the slopes -> Sides
template <Sides (*kOf)(float, float, float), class L>
void SlopeMultipliers(L& launch, const Call& call) {
  const QuantParams *x = call.In<QuantParams>(0), *y = call.In<QuantParams>(1);
  const float* slope = call.In<float>(2);
  Sides* sides = call.Out<Sides>(0);
  launch.Once([=] OCTAVO_PORTABLE() { *sides = kOf(x->scale, y->scale, *slope); });
}

// quantized values, input qparams, output qparams, quantized slopes[C], Sides ->
// quantized values
template <class T, class L>
void QuantizedPrelu(L& launch, const Call& call) {
  const T* x = call.In<T>(0);
  const QuantParams *from = call.In<QuantParams>(1), *to = call.In<QuantParams>(2);
  const int8_t* slopes = call.In<int8_t>(3);
  const Sides* sides = call.In<Sides>(4);
  T* y = call.Out<T>(0);
  const int64_t n = call.input(0).columns();
  launch.Map(call.input(0).rows(), n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    const int32_t steps = x[r * n + c] - static_cast<int32_t>(from->zero);
    y[r * n + c] = QuantizedAt<T>(RescaleRoundingTwice(Max(steps, 0), sides->above) +
                                      RescaleRoundingTwice(Min(steps, 0) * slopes[c], sides->below),
                                  *to);
  });
}

// quantized values[rows, C], input qparams -> quantized values in steps of 1/128 from the middle
template <class L>
void QuantizedL2Normalize(L& launch, const Call& call) {
  const uint8_t* x = call.In<uint8_t>(0);
  const QuantParams* qparams = call.In<QuantParams>(1);
  uint8_t* y = call.Out<uint8_t>(0);
  const int64_t n = call.input(0).columns();
  launch.Map(call.input(0).rows(), 1, [=] OCTAVO_PORTABLE(int64_t r, int64_t) {
    const auto zero = static_cast<int32_t>(qparams->zero);
    int32_t squares = 0;
    for (int64_t i = r * n; i < (r + 1) * n; ++i) squares += (x[i] - zero) * (x[i] - zero);
    Multiplier factor = fixed_point::InverseRoot(squares);
    factor.exponent += 7;
    for (int64_t i = r * n; i < (r + 1) * n; ++i)
      y[i] = QuantizedAt(RescaleRoundingTwice(x[i] - zero, factor), {0, kUnsignedOffset});
  });
}

// x, qparams, quantized values, (the change of a learned scale) -> those quantized values. It ties
// them to the real values that give them a gradient.
template <class L>
void StraightThrough(L& launch, const Call& call) {
  const uint8_t* quantized = call.In<uint8_t>(2);
  uint8_t* y = call.Out<uint8_t>(0);
  launch.Map(1, call.output(0).bytes(),
             [=] OCTAVO_PORTABLE(int64_t, int64_t i) { y[i] = quantized[i]; });
}

template <class L>
void AddIntegerActivationKernels(KernelTable<L>& table) {
  table.template Add<float>("sigmoid_table", Tabulate<RoundedFromFloat<LibrarySigmoid>, L>);
  table.template Add<float>("tanh_table", Tabulate<RoundedFromFloat<Tanh>, L>);
  table.template Add<float>("sigmoid_table:micro", Tabulate<InFixedPoint<false>, L>);
  table.template Add<float>("tanh_table:micro", Tabulate<InFixedPoint<true>, L>);
  table.template Add<float>("hard_swish_table", Tabulate<fixed_point::HardSwish, L>);

  table.template Add<float>("slope_multipliers", SlopeMultipliers<SidesIn<double>, L>);
  table.template Add<float>("slope_multipliers:float", SlopeMultipliers<SidesIn<float>, L>);
  table.template Add<uint8_t>("prelu", QuantizedPrelu<uint8_t, L>);
  table.template Add<int16_t>("prelu", QuantizedPrelu<int16_t, L>);

  table.template Add<uint8_t>("l2_normalize", QuantizedL2Normalize<L>);
  table.template Add<float>("straight_through", StraightThrough<L>);
}

inline Signatures IntegerActivationSignatures() {
  return {
      {"sigmoid_table sigmoid_table:micro sigmoid_table:xnnpack tanh_table tanh_table:micro "
       "tanh_table:xnnpack hard_swish_table",
       "F32 input_qparams[2], F32 output_qparams[2]", "U8 table[256]"},
      {"prelu",
       "U8|I16 x, F32 input_qparams[2], F32 output_qparams[2], I8 slopes[C], I32 multipliers[4]",
       "Same y[=]"},
      {"slope_multipliers slope_multipliers:float slope_multipliers:xnnpack",
       "F32 input_qparams[2], F32 output_qparams[2], F32 scale[1]", "I32 multipliers[4]"},
      {"l2_normalize", "U8 x, F32 qparams[2]", "U8 y[=]"},
      {"straight_through", "F32 x, F32 qparams[2], U8|I16 quantized[=], F32 scale_change[1]?",
       "U8|I16 y[=]"}};
}

}  // namespace octavo::portable
