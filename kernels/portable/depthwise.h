// Convolutions in which each channel has one filter of its own. Libraries are slow at these, or
// offer none for integers. Operands are those of portable/convolution.h.
#pragma once

#include "kernels/portable/convolution.h"

namespace octavo::portable {

template <class T, bool kForward, class L>
void Depthwise(L& launch, const Call& call) {
  const ConvShape s =
      ConvShapeOf(kForward ? ConvPass::kForward : ConvPass::kInputGradient, call.spec);
  const int64_t n = s.inputs, taps = s.window.taps();
  const T* from = call.In<T>(0);
  const float* w = call.In<float>(1);
  T* to = call.Out<T>(0);
  const auto product = [=] OCTAVO_PORTABLE(int64_t pixel, int64_t c, int tap) {
    return Pair<float>{Widen(from[pixel * n + c]) * Widen(Narrow<T>(w[c * taps + tap]))};
  };
  const auto store = [=] OCTAVO_PORTABLE(int64_t pixel, int64_t c, Pair<float> total) {
    to[pixel * n + c] = Narrow<T>(total.first);
  };
  if constexpr (kForward) {
    launch.ReduceWindows(s.window, n, Sum<float>(), product, store);
  } else {
    launch.ReduceWindowsOver(s.window, n, Sum<float>(), product, store);
  }
}

template <class L>
void DepthwiseAccumulators(L& launch, const Call& call) {
  const ConvShape s = ConvShapeOf(ConvPass::kAccumulators, call.spec);
  const int64_t n = s.inputs, taps = s.window.taps();
  const uint8_t* x = call.In<uint8_t>(0);
  const int8_t* w = call.In<int8_t>(1);
  const QuantParams* qparams = call.In<QuantParams>(2);
  int32_t* sums = call.Out<int32_t>(0);
  launch.ReduceWindows(
      s.window, n, Sum<int32_t>(),
      [=] OCTAVO_PORTABLE(int64_t pixel, int64_t c, int tap) {
        return Pair<int32_t>{w[c * taps + tap] *
                             (x[pixel * n + c] - static_cast<int32_t>(qparams->zero))};
      },
      [=] OCTAVO_PORTABLE(int64_t pixel, int64_t c, Pair<int32_t> total) {
        int32_t filter = 0;
        for (int64_t tap = 0; tap < taps; ++tap) filter += w[c * taps + tap];
        sums[pixel * n + c] = total.first + filter * static_cast<int32_t>(qparams->zero);
      });
}

// The columns are [tap][channel], so that neighbouring threads read neighbouring values.
template <class T, class L>
void DepthwiseWeightGradient(L& launch, const Call& call) {
  const Window window = ConvShapeOf(ConvPass::kWeightGradient, call.spec).window;
  const int n = static_cast<int>(call.input(0).columns()), taps = window.taps();
  const T *dy = call.In<T>(0), *x = call.In<T>(1);
  float* dw = call.Out<float>(0);
  launch.ReduceColumns(
      window.output_pixels(), int64_t{taps} * n, Sum<float>(),
      [=] OCTAVO_PORTABLE(int64_t pixel, int64_t column) {
        const int tap = static_cast<int>(column) / n, c = static_cast<int>(column) % n;
        const Pixel p = window.OutputPixel(pixel);
        const int row = window.y.Source(p.y, tap / window.x.kernel),
                  at = window.x.Source(p.x, tap % window.x.kernel);
        if (!window.y.Inside(row) || !window.x.Inside(at)) return Pair<float>{0};
        const int64_t source = (int64_t{p.image} * window.y.in + row) * window.x.in + at;
        return Pair<float>{Widen(dy[pixel * n + c]) * Widen(x[source * n + c])};
      },
      [=] OCTAVO_PORTABLE(int64_t column, Pair<float> total) {
        dw[column % n * taps + column / n] = total.first;
      });
}

template <class T, class L>
void AddDepthwiseKernelsFor(KernelTable<L>& table) {
  table.template Add<T>("depthwise_conv", Depthwise<T, true, L>);
  table.template Add<T>("depthwise_conv_input_gradient", Depthwise<T, false, L>);
  table.template Add<T>("depthwise_conv_weight_gradient", DepthwiseWeightGradient<T, L>);
}

template <class L>
void AddDepthwiseKernels(KernelTable<L>& table) {
  AddDepthwiseKernelsFor<float>(table);
  AddDepthwiseKernelsFor<BFloat16>(table);
  table.template Add<uint8_t>("depthwise_conv_accumulators", DepthwiseAccumulators<L>);
}

}  // namespace octavo::portable
