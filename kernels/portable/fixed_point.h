// Functions in fixed point, rounded step for step as LiteRT's reference kernels round them.
#pragma once

#include "kernels/portable/quant_params.h"

namespace octavo::fixed_point {

// a * b / 2^31, with ties up.
OCTAVO_PORTABLE inline int32_t Times(int32_t a, int32_t b) {
  return static_cast<int32_t>(Min<int64_t>((int64_t{a} * b + (1 << 30)) >> 31, INT32_MAX));
}

// a / 2^bits, with ties away from zero.
OCTAVO_PORTABLE inline int32_t Down(int64_t a, int bits) {
  const int64_t size = ((a < 0 ? -a : a) + (int64_t{1} << bits) / 2) >> bits;
  return static_cast<int32_t>(a < 0 ? -size : size);
}

// a * 2^bits, held within [-most - 1, most].
OCTAVO_PORTABLE inline int32_t Up(int32_t a, int bits, int64_t most = INT32_MAX) {
  return static_cast<int32_t>(Clamp(a * (int64_t{1} << bits), -most - 1, most));
}

// Of a number above zero.
OCTAVO_PORTABLE inline int LeadingZeros(int32_t a) {
  int zeros = 32;
  for (; a > 0; a >>= 1) --zeros;
  return zeros;
}

// exp(a / 2^bits) * 2^31, for a up to 0: a polynomial over the last quarter, and a factor for each
// bit of the rest.
OCTAVO_PORTABLE inline int32_t Exponential(int32_t a, int bits = 26) {
  if (a == 0) return INT32_MAX;
  constexpr int32_t kThird = 715827883, kAtMinusAnEighth = 1895147668;
  const int32_t quarter = 1 << (bits - 2), last = (a & (quarter - 1)) - quarter,
                v = last * (1 << (31 - bits)) + (1 << 28);
  const int32_t v2 = Times(v, v), v3 = Times(v2, v), v4 = Times(v2, v2);
  const int32_t tail = Down(Times(Down(v4, 2) + v3, kThird) + v2, 1);
  int32_t result = kAtMinusAnEighth + Times(kAtMinusAnEighth, v + tail);
  const int32_t factors[] = {1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242};
  for (int bit = 0; bit < 7; ++bit) {
    if (((last - a) >> (bits - 2 + bit) & 1) != 0) result = Times(result, factors[bit]);
  }
  return result;
}

// 2^61 / d, for d from 2^30 on, by three of Newton's steps.
OCTAVO_PORTABLE inline int32_t Reciprocal(int32_t d) {
  int32_t t = 1515870810 + Times(d, -1010580540);
  for (int step = 0; step < 3; ++step) t += Up(Times(t, (1 << 29) - Times(d, t)), 2);
  return Up(t, 1);
}

// TFLite Micro's sigmoid of `steps` input steps in steps of 1/256, or its tanh in steps of 1/128.
// The input has 27 fraction bits, which is twice itself with 26.
OCTAVO_PORTABLE inline int32_t SigmoidOrTanh(int32_t steps, float input_scale, bool is_tanh) {
  const Multiplier to_fixed = MultiplierOf(input_scale * 0x1p27);
  const int32_t size = Max(steps, -steps), whole = is_tanh ? 128 : 256;
  if (size >= floor(ldexp(15.0, 27 - to_fixed.exponent)))
    return steps > 0 ? whole : is_tanh ? -whole : 0;
  const int32_t x = RescaleRoundingTwice(steps, to_fixed);
  if (x == 0) return is_tanh ? 0 : whole / 2;
  const int64_t small = Exponential(-Max(x, -x), is_tanh ? 26 : 27);
  const int32_t sigmoid = Reciprocal(static_cast<int32_t>((small + (int64_t{1} << 31)) / 2));
  if (!is_tanh) return Down(x > 0 ? sigmoid : INT32_MAX - sigmoid, 23);
  return Down(Up(sigmoid / 2 - (1 << 29), 2), 24) * (x > 0 ? 1 : -1);
}

// 1 / sqrt(a), by five of Newton's steps with 28 fraction bits.
OCTAVO_PORTABLE inline Multiplier InverseRoot(int32_t a) {
  if (a <= 1) return {INT32_MAX, 0};
  int right = 11;
  for (; a >= 1 << 29; a /= 4) ++right;
  for (; a < 1 << 27; a *= 4) --right;
  constexpr int32_t kOne = 1 << 28, kRootOfAHalf = 1518500250;
  const int32_t half_a = Down(a >> 1, 1);
  int32_t x = kOne;
  for (int step = 0; step < 5; ++step)
    x = Up(Times(kOne + kOne / 2, x) - Times(half_a, Up(Times(Times(x, x), x), 6)), 3);
  return {Times(x, kRootOfAHalf) << Max(0, -right), -Max(0, right)};
}

// Hard-swish of `steps` input steps, in output steps. It works in 16 bits.
OCTAVO_PORTABLE inline int32_t HardSwish(int32_t steps, float input_scale, float output_scale) {
  const auto times = [](int32_t a, Multiplier m) {
    return (a * static_cast<int32_t>(
                    Min<int64_t>((int64_t{m.mantissa} + (1 << 15)) >> 16, INT16_MAX)) +
            (1 << 14)) >>
           15;
  };
  const float fine_scale = input_scale / 128;
  const Multiplier to_output = MultiplierOf(fine_scale / output_scale),
                   to_gate = MultiplierOf(fine_scale / (3.0F / 32768));
  const int32_t fine = 128 * steps;
  const int32_t gate =
      to_gate.exponent > 0
          ? Up(times(Up(fine, to_gate.exponent - 1, INT16_MAX), to_gate), 1, INT16_MAX)
          : Down(times(fine, to_gate), -to_gate.exponent);
  const int32_t gated = ((gate + 32768) >> 1) * times(fine, to_output) / (1 << 15);
  return to_output.exponent > 0 ? Up(gated, to_output.exponent, INT16_MAX)
                                : Down(gated, -to_output.exponent);
}

}  // namespace octavo::fixed_point
