// Activation functions beyond clamps, and functions of a row, on real values.
#pragma once

#include "kernels/portable/launch.h"

namespace octavo::portable {

// exp(x) to two units in the last place, in operations that vectorize. NaN passes.
OCTAVO_PORTABLE inline float Exponential(float x) {
  constexpr float kLog2E = 1.44269504F, kLn2High = 0.693359375F, kLn2Low = -2.12194440e-4F;
  x = Min(Max(x, -87.0F), 87.0F);
  const float twos = rintf(Clamp(x * kLog2E, -126.0F, 126.0F));
  const float r = x - twos * kLn2High - twos * kLn2Low;
  const float tail = 1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)));
  const float series = 1 + r * (1 + r * (0.5F + r * (1.0F / 6 + r * tail)));
  return series * BitCast<float>((static_cast<int32_t>(twos) + 127) << 23);
}

struct Sigmoid {
  OCTAVO_PORTABLE static float Of(float x) { return 1 / (1 + Exponential(-x)); }
  OCTAVO_PORTABLE static float Slope(float x) { return Of(x) * (1 - Of(x)); }
};

struct Tanh {
  OCTAVO_PORTABLE static float Of(float x) { return tanhf(x); }
  OCTAVO_PORTABLE static float Slope(float x) { return 1 - Of(x) * Of(x); }
};

struct HardSwish {
  OCTAVO_PORTABLE static float Of(float x) { return x * Clamp(x + 3, 0.0F, 6.0F) / 6; }
  OCTAVO_PORTABLE static float Slope(float x) { return x <= -3 ? 0 : x >= 3 ? 1 : x / 3 + 0.5F; }
};

// x -> y
template <class F, class L>
void Activate(L& launch, const Call& call) {
  const float* x = call.In<float>(0);
  float* y = call.Out<float>(0);
  launch.Map(1, call.input(0).elements(),
             [=] OCTAVO_PORTABLE(int64_t, int64_t i) { y[i] = F::Of(x[i]); });
}

// dy, x -> dx
template <class F, class L>
void ActivateGradient(L& launch, const Call& call) {
  const float *dy = call.In<float>(0), *x = call.In<float>(1);
  float* dx = call.Out<float>(0);
  launch.Map(1, call.input(0).elements(),
             [=] OCTAVO_PORTABLE(int64_t, int64_t i) { dx[i] = dy[i] * F::Slope(x[i]); });
}

// x, slopes[C] -> y
template <class T, class L>
void Prelu(L& launch, const Call& call) {
  const T* x = call.In<T>(0);
  const float* slopes = call.In<float>(1);
  T* y = call.Out<T>(0);
  const int64_t n = call.input(0).columns();
  launch.Map(call.input(0).rows(), n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    const float value = Widen(x[r * n + c]), slope = slopes[c];
    y[r * n + c] = Narrow<T>(value * (value > 0 ? 1 : slope));
  });
}

// dy, x, slopes -> dx, dslopes
template <class T, class L>
void PreluGradient(L& launch, const Call& call) {
  const T *dy = call.In<T>(0), *x = call.In<T>(1);
  const float* slopes = call.In<float>(2);
  T* dx = call.Out<T>(0);
  float* dslopes = call.Out<float>(1);
  const int64_t n = call.input(0).columns();
  launch.ReduceColumns(
      call.input(0).rows(), n, Sum<float>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        const float value = Widen(x[r * n + c]), gradient = Widen(dy[r * n + c]), slope = slopes[c];
        dx[r * n + c] = Narrow<T>(gradient * (value > 0 ? 1 : slope));
        return Pair<float>{gradient * Min(value, 0.0F)};
      },
      [=] OCTAVO_PORTABLE(int64_t c, Pair<float> total) { dslopes[c] = total.first; });
}

// x[rows, C] -> y, each row's length
template <class L>
void L2Normalize(L& launch, const Call& call) {
  const int64_t rows = call.input(0).rows(), n = call.input(0).columns();
  const float* x = call.In<float>(0);
  float *y = call.Out<float>(0), *length = call.Out<float>(1);
  launch.ReduceRows(
      rows, n, Sum<float>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        return Pair<float>{x[r * n + c] * x[r * n + c]};
      },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<float> total) {
        length[r] = total.first > 0 ? Max(sqrtf(total.first), 1e-12F) : 1;
      });
  launch.Map(rows, n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    y[r * n + c] = x[r * n + c] / length[r];
  });
}

// dy, y, the second output of l2_normalize or softmax -> dx, each row's dy . y (working space)
template <bool kSoftmax, class L>
void RowFunctionGradient(L& launch, const Call& call) {
  const int64_t rows = call.input(0).rows(), n = call.input(0).columns();
  const float *dy = call.In<float>(0), *y = call.In<float>(1), *length = call.In<float>(2);
  float *dx = call.Out<float>(0), *along = call.Out<float>(1);
  const float gain = call.attrs<SoftmaxAttrs>().gain;
  launch.ReduceRows(
      rows, n, Sum<float>(),
      [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
        return Pair<float>{dy[r * n + c] * y[r * n + c]};
      },
      [=] OCTAVO_PORTABLE(int64_t r, Pair<float> total) { along[r] = total.first; });
  launch.Map(rows, n, [=] OCTAVO_PORTABLE(int64_t r, int64_t c) {
    const int64_t i = r * n + c;
    dx[i] = kSoftmax ? gain * y[i] * (dy[i] - along[r]) : (dy[i] - y[i] * along[r]) / length[r];
  });
}

template <class F, class L>
void AddActivation(const std::string& name, KernelTable<L>& table) {
  table.template Add<float>(name, Activate<F, L>);
  table.template Add<float>(name + "_gradient", ActivateGradient<F, L>);
}

template <class L>
void AddActivationKernels(KernelTable<L>& table) {
  AddActivation<Sigmoid>("sigmoid", table);
  AddActivation<Tanh>("tanh", table);
  AddActivation<HardSwish>("hard_swish", table);
  table.template Add<float>("prelu", Prelu<float, L>);
  table.template Add<BFloat16>("prelu", Prelu<BFloat16, L>);
  table.template Add<float>("prelu_gradient", PreluGradient<float, L>);
  table.template Add<BFloat16>("prelu_gradient", PreluGradient<BFloat16, L>);

  table.template Add<float>("l2_normalize", L2Normalize<L>);
  table.template Add<float>("l2_normalize_gradient", RowFunctionGradient<false, L>);
}

inline Signatures ActivationSignatures() {
  return {{"sigmoid tanh hard_swish", "F32 x", "F32 y[=]"},
          {"sigmoid_gradient tanh_gradient hard_swish_gradient", "F32 dy, F32 x[=]", "F32 dx[=]"},
          {"prelu", "Float x, F32 slopes[C]", "Same y[=]"},
          {"prelu_gradient", "Float dy, Same x[=], F32 slopes[C]", "Same dx[=], F32 dslopes[C]"},
          {"l2_normalize", "F32 x", "F32 y[=], F32 of_rows"},
          {"l2_normalize_gradient", "F32 dy, F32 y[=], F32 of_rows", "F32 dx[=], F32 products"}};
}

}  // namespace octavo::portable
