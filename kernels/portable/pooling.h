// Pooling. Padding takes no part: it never wins a maximum and is not counted in an average.
#pragma once

#include "kernels/portable/launch.h"
#include "kernels/portable/quant_params.h"
#include "kernels/portable/window.h"

namespace octavo::portable {

// x -> y, the tap that won (int16). Works on quantized values too.
template <class T, class L>
void MaxPool(L& launch, const Call& call) {
  const T* x = call.In<T>(0);
  T* y = call.Out<T>(0);
  int16_t* winner = call.Out<int16_t>(1);
  const int64_t n = call.input(0).columns();
  launch.ReduceWindows(
      WindowOf(call.input(0).shape, call.attrs<WindowAttrs>()), n, ArgMax(),
      [=] OCTAVO_PORTABLE(int64_t pixel, int64_t c, int tap) {
        return Pair<float>{Widen(x[pixel * n + c]), Widen(tap)};
      },
      [=] OCTAVO_PORTABLE(int64_t pixel, int64_t c, Pair<float> best) {
        y[pixel * n + c] = Narrow<T>(best.first);
        winner[pixel * n + c] = static_cast<int16_t>(best.second);
      });
}

// dy, winning taps -> dx
template <class T, class L>
void MaxPoolGradient(L& launch, const Call& call) {
  const T* dy = call.In<T>(0);
  const int16_t* winner = call.In<int16_t>(1);
  T* dx = call.Out<T>(0);
  const int64_t n = call.input(0).columns();
  launch.ReduceWindowsOver(
      WindowOf(call.output(0).shape, call.attrs<WindowAttrs>()), n, Sum<float>(),
      [=] OCTAVO_PORTABLE(int64_t pixel, int64_t c, int tap) {
        const float gradient = Widen(dy[pixel * n + c]);
        return Pair<float>{winner[pixel * n + c] == tap ? gradient : 0.0F};
      },
      [=] OCTAVO_PORTABLE(int64_t pixel, int64_t c, Pair<float> total) {
        dx[pixel * n + c] = Narrow<T>(total.first);
      });
}

// x -> y
template <class T, class L>
void AveragePool(L& launch, const Call& call) {
  const T* x = call.In<T>(0);
  T* y = call.Out<T>(0);
  const int64_t n = call.input(0).columns();
  launch.ReduceWindows(
      WindowOf(call.input(0).shape, call.attrs<WindowAttrs>()), n, TwoSums(),
      [=] OCTAVO_PORTABLE(int64_t pixel, int64_t c, int) {
        return Pair<float>{Widen(x[pixel * n + c]), 1};
      },
      [=] OCTAVO_PORTABLE(int64_t pixel, int64_t c, Pair<float> total) {
        y[pixel * n + c] = Narrow<T>(total.first / total.second);
      });
}

// quantized values -> quantized values. As in LiteRT, ties go away from the int8 value 0, not from
// the real zero.
template <class T, class L>
void QuantizedAveragePool(L& launch, const Call& call) {
  constexpr int kOffset = std::is_same_v<T, uint8_t> ? kUnsignedOffset : 0;
  const T* x = call.In<T>(0);
  T* y = call.Out<T>(0);
  const int64_t n = call.input(0).columns();
  const Window window = WindowOf(call.input(0).shape, call.attrs<WindowAttrs>());
  launch.ReduceWindows(
      window, n, Sum<int32_t>(),
      [=] OCTAVO_PORTABLE(int64_t pixel, int64_t c, int) {
        return Pair<int32_t>{x[pixel * n + c] - kOffset};
      },
      [=] OCTAVO_PORTABLE(int64_t pixel, int64_t c, Pair<int32_t> total) {
        const int count = window.Covered(window.OutputPixel(pixel));
        const int32_t rounded = total.first + (total.first > 0 ? count / 2 : -(count / 2));
        y[pixel * n + c] = static_cast<T>(rounded / count + kOffset);
      });
}

// dy -> dx
template <class T, class L>
void AveragePoolGradient(L& launch, const Call& call) {
  const T* dy = call.In<T>(0);
  T* dx = call.Out<T>(0);
  const int64_t n = call.output(0).columns();
  const Window window = WindowOf(call.output(0).shape, call.attrs<WindowAttrs>());
  launch.ReduceWindowsOver(
      window, n, Sum<float>(),
      [=] OCTAVO_PORTABLE(int64_t pixel, int64_t c, int) {
        const int count = window.Covered(window.OutputPixel(pixel));
        return Pair<float>{Widen(dy[pixel * n + c]) / Widen(count)};
      },
      [=] OCTAVO_PORTABLE(int64_t pixel, int64_t c, Pair<float> total) {
        dx[pixel * n + c] = Narrow<T>(total.first);
      });
}

// quantized values, qparams -> the sum of their steps from the zero point over each image.
template <class T, class L>
void PixelAccumulators(L& launch, const Call& call) {
  const T* x = call.In<T>(0);
  const QuantParams* qparams = call.In<QuantParams>(1);
  int32_t* accumulators = call.Out<int32_t>(0);
  const int64_t n = call.input(0).columns();
  const Window window = WindowOf(call.input(0).shape, {});
  launch.ReduceWindows(
      window, n, Sum<int32_t>(),
      [=] OCTAVO_PORTABLE(int64_t pixel, int64_t c, int) {
        return Pair<int32_t>{x[pixel * n + c]};
      },
      [=] OCTAVO_PORTABLE(int64_t image, int64_t c, Pair<int32_t> total) {
        accumulators[image * n + c] =
            total.first - window.taps() * static_cast<int32_t>(qparams->zero);
      });
}

template <class T, class L>
void AddPoolingKernelsFor(KernelTable<L>& table) {
  table.template Add<T>("max_pool", MaxPool<T, L>);
  table.template Add<T>("max_pool_gradient", MaxPoolGradient<T, L>);
  table.template Add<T>("avg_pool", AveragePool<T, L>);
  table.template Add<T>("avg_pool_gradient", AveragePoolGradient<T, L>);
}

template <class T, class L>
void AddQuantizedPoolingKernelsFor(KernelTable<L>& table) {
  table.template Add<T>("max_pool", MaxPool<T, L>);
  table.template Add<T>("avg_pool", QuantizedAveragePool<T, L>);
  table.template Add<T>("pixel_accumulators", PixelAccumulators<T, L>);
}

template <class L>
void AddPoolingKernels(KernelTable<L>& table) {
  AddPoolingKernelsFor<float>(table);
  AddPoolingKernelsFor<BFloat16>(table);
  AddQuantizedPoolingKernelsFor<uint8_t>(table);
  AddQuantizedPoolingKernelsFor<int16_t>(table);
}

inline Signatures PoolingSignatures() {
  return {
      {"max_pool", "Float|U8|I16 x", "Same y, I16 winners", AttributeNames<WindowAttrs>()},
      {"max_pool_gradient", "Float dy, I16 winners[=]", "Same dx", AttributeNames<WindowAttrs>()},
      {"avg_pool", "Float|U8|I16 x", "Same y", AttributeNames<WindowAttrs>()},
      {"avg_pool_gradient", "Float dy", "Same dx", AttributeNames<WindowAttrs>()},
      {"pixel_accumulators", "U8|I16 x, F32 qparams[2]", "I32 accumulators"}};
}

}  // namespace octavo::portable
