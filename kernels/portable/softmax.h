// Softmax along the last axis, on real values and on those of 8 and of 16 bits.
#pragma once

#include "kernels/portable/activations.h"
#include "kernels/portable/fixed_point.h"
#include "kernels/portable/interpolation.h"

namespace octavo::portable {

// x[rows, C] -> y, the logarithm of each row's sum of exponentials
template <class L>
void Softmax(L& launch, const Call& call) {
  const int64_t rows = call.input(0).rows(), n = call.input(0).columns();
  const float* x = call.In<float>(0);
  float *y = call.Out<float>(0), *level = call.Out<float>(1);
  const float gain = call.attrs<SoftmaxAttrs>().gain;
  launch.ReduceRows(
      rows, n, MinMax<float>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        return Pair<float>{0, gain * x[r * n + c]};
      },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<float> total) { level[r] = total.second; });
  launch.ReduceRows(
      rows, n, Sum<float>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        return Pair<float>{Exponential(gain * x[r * n + c] - level[r])};
      },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<float> total) { level[r] += logf(total.first); });
  launch.Map(rows, n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    y[r * n + c] = Exponential(gain * x[r * n + c] - level[r]);
  });
}

// What the integer kernels keep of a row.
struct SoftmaxRow {
  int32_t top, inverse_sum, shift;
};

template <class T, class L>
void FindTops(L& launch, const Call& call) {
  const int64_t n = call.input(0).columns();
  const T* x = call.In<T>(0);
  SoftmaxRow* rows = call.Out<SoftmaxRow>(1);
  launch.ReduceRows(
      call.input(0).rows(), n, MinMax<int32_t>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        return Pair<int32_t>{0, x[r * n + c]};
      },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<int32_t> total) { rows[r].top = total.second; });
}

// input qparams -> the exponential of a logit that is so many steps under its row's top
template <class L>
void SoftmaxExponentials(L& launch, const Call& call) {
  const QuantParams* qparams = call.In<QuantParams>(0);
  int32_t* table = call.Out<int32_t>(0);
  const double gain = call.attrs<SoftmaxAttrs>().gain;
  launch.Map(kQuantMax + 1, 1, [=] OCTAVO_PORTABLE(int64_t under, int64_t) {
    namespace fp = fixed_point;
    int exponent = 0;
    const double factor = Min<double>(gain * qparams->scale * 0x1p26, INT32_MAX);
    frexp(factor, &exponent);
    table[under] = under > (int64_t{31} << 26) >> exponent
                       ? 0
                       : fp::Exponential(fp::Times(fp::Up(static_cast<int32_t>(-under), exponent),
                                                   MultiplierOf(factor).mantissa));
  });
}

// quantized values[rows, C], that table -> quantized values in steps of 1/256 from 0, SoftmaxRows
template <class L>
void Int8Softmax(L& launch, const Call& call) {
  const int64_t count = call.input(0).rows(), n = call.input(0).columns();
  const uint8_t* x = call.In<uint8_t>(0);
  const int32_t* table = call.In<int32_t>(1);
  uint8_t* y = call.Out<uint8_t>(0);
  SoftmaxRow* rows = call.Out<SoftmaxRow>(1);
  FindTops<uint8_t>(launch, call);
  launch.ReduceRows(
      count, n, Sum<int32_t>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        return Pair<int32_t>{((table[rows[r].top - x[r * n + c]] >> 11) + 1) >> 1};
      },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<int32_t> total) {
        const int zeros = fixed_point::LeadingZeros(total.first);
        rows[r].inverse_sum = fixed_point::Reciprocal(total.first << (zeros - 1));
        rows[r].shift = 35 - zeros;
      });
  launch.Map(count, n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    const int32_t share = RescaleRoundingTwice(table[rows[r].top - x[r * n + c]],
                                               {rows[r].inverse_sum, -rows[r].shift});
    y[r * n + c] = static_cast<uint8_t>(Min(share, kQuantMax));
  });
}

// input qparams -> the Multiplier that takes logits to steps of 10 / 65535
template <class L>
void Int16SoftmaxMultiplier(L& launch, const Call& call) {
  const QuantParams* qparams = call.In<QuantParams>(0);
  Multiplier* multiplier = call.Out<Multiplier>(0);
  const float gain = call.attrs<SoftmaxAttrs>().gain;
  launch.Once([=] OCTAVO_PORTABLE() {
    *multiplier = MultiplierOf(double{qparams->scale * gain} / (10.0 / UINT16_MAX));
  });
}

// quantized values[rows, C], that Multiplier, interpolated tables of exp(x) from -10 to 0 and of
// 1 / (1 + x) from 0 to 1 -> quantized values in steps of 2^-15, SoftmaxRows
template <class L>
void Int16Softmax(L& launch, const Call& call) {
  const int64_t count = call.input(0).rows(), n = call.input(0).columns();
  const int16_t *x = call.In<int16_t>(0), *exponentials = call.In<int16_t>(2),
                *inverses = call.In<int16_t>(3);
  const Multiplier* multiplier = call.In<Multiplier>(1);
  int16_t* y = call.Out<int16_t>(0);
  SoftmaxRow* rows = call.Out<SoftmaxRow>(1);
  FindTops<int16_t>(launch, call);
  launch.ReduceRows(
      count, n, Sum<int32_t>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        const int32_t under = RescaleRoundingTwice(x[r * n + c] - rows[r].top, *multiplier);
        y[r * n + c] = static_cast<int16_t>(Interpolate(exponentials, under + INT16_MAX));
        return Pair<int32_t>{y[r * n + c]};
      },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<int32_t> total) {
        const int zeros = fixed_point::LeadingZeros(total.first);
        const int32_t from_one_to_two = fixed_point::Down(int64_t{total.first} << (zeros - 1), 14);
        rows[r].inverse_sum = Interpolate(inverses, from_one_to_two - 3 * (1 << 15));
        rows[r].shift = 31 - zeros;
      });
  launch.Map(count, n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    const int32_t product = y[r * n + c] * rows[r].inverse_sum;
    y[r * n + c] =
        static_cast<int16_t>(Min(((product >> (rows[r].shift - 1)) + 1) >> 1, INT16_MAX));
  });
}

template <class L>
void AddSoftmaxKernels(KernelTable<L>& table) {
  table.template Add<float>("softmax", Softmax<L>);
  table.template Add<float>("softmax_gradient", RowFunctionGradient<true, L>);
  table.template Add<float>("softmax_exponentials", SoftmaxExponentials<L>);
  table.template Add<uint8_t>("softmax", Int8Softmax<L>);
  table.template Add<float>("int16_softmax_multiplier", Int16SoftmaxMultiplier<L>);
  table.template Add<int16_t>("softmax", Int16Softmax<L>);
}

inline Signatures SoftmaxSignatures() {
  const std::vector<std::string> gain = AttributeNames<SoftmaxAttrs>();
  return {{"softmax", "F32 x", "F32 y[=], F32 of_rows", gain},
          {"softmax_gradient", "F32 dy, F32 y[=], F32 of_rows", "F32 dx[=], F32 products", gain},
          {"softmax_exponentials", "F32 qparams[2]", "I32 table[256]", gain},
          {"softmax", "U8 x, I32 table[256]", "U8 y[=], I32 of_rows"},
          {"int16_softmax_multiplier", "F32 qparams[2]", "I32 multiplier[2]", gain},
          {"softmax", "I16 x, I32 multiplier[2], I16 exponentials[513], I16 inverses[513]",
           "I16 y[=], I32 of_rows"}};
}

}  // namespace octavo::portable
