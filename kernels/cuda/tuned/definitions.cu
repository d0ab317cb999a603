// What each tuned kernel computes, an element at a time and in the portable kernels' arithmetic.
// These only check the tuned kernels, on the device itself.
#include "kernels/cuda/launcher.h"
#include "kernels/cuda/tuned/definitions.h"
#include "kernels/cuda/tuned/operands.h"
#include "kernels/portable/products.h"
#include "kernels/tuned_shapes.h"

namespace octavo::gpu::definitions {

// Each source gives one element of a kernel's sums.

struct DepthwiseSum {
  explicit DepthwiseSum(const Call& call) : of(call) {}
  OCTAVO_DEVICE int32_t operator()(int64_t i) const {
    const Window& window = of.s.window;
    const int64_t n = of.s.inputs, c = i % n;
    const auto zero = static_cast<int32_t>(of.qparams->zero);
    int32_t sum = 0;
    for (int tap = 0; tap < window.taps(); ++tap) sum += of.w[tap * n + c] * zero;
    window.ForEachUnder(window.OutputPixel(i / n), [&](int64_t pixel, int tap) {
      sum += of.w[tap * n + c] * (of.x[pixel * n + c] - zero);
    });
    return sum;
  }
  portable::ConvAccumulators of;
};

struct InputGradient {
  explicit InputGradient(const Call& call)
      : s(ConvShapeOf(ConvPass::kInputGradient, call.spec)),
        dy(call.In<BFloat16>(0)),
        filters(call.In<BFloat16>(1)) {}
  OCTAVO_DEVICE float operator()(int64_t i) const {
    const int64_t c = i % s.inputs, first = s.groups > 1 ? c : 0;
    const BFloat16* filter = filters + (s.groups > 1 ? 0 : c * s.window.taps() * s.outputs);
    float sum = 0;
    s.window.ForEachOver(s.window.InputPixel(i / s.inputs), [&](int64_t pixel, int64_t tap) {
      for (int64_t o = first; o < first + s.group_outputs(); ++o)
        sum += Widen(dy[pixel * s.outputs + o]) * Widen(filter[tap * s.outputs + o]);
    });
    return sum;
  }
  ConvShape s;
  const BFloat16 *dy, *filters;
};

struct PooledGradient {
  explicit PooledGradient(const Call& call)
      : window(WindowOf(call.output(0).shape, call.attrs<WindowAttrs>())),
        n(call.output(0).columns()),
        dy(call.In<BFloat16>(0)),
        winners(call.In<uint8_t>(1)) {}
  OCTAVO_DEVICE float operator()(int64_t i) const {
    float sum = 0;
    window.ForEachOver(window.InputPixel(i / n), [&](int64_t pixel, int tap) {
      if (winners[pixel * n + i % n] == tap) sum += Widen(dy[pixel * n + i % n]);
    });
    return sum;
  }
  Window window;
  int64_t n;
  const BFloat16* dy;
  const uint8_t* winners;
};

template <class T>
struct StoredGradient {
  explicit StoredGradient(const Call& call) : dy(call.In<T>(0)) {}
  OCTAVO_DEVICE float operator()(int64_t i) const { return Widen(dy[i]); }
  const T* dy;
};

OCTAVO_DEVICE void Observe(const MinMaxSlots& observed, float value) {
  uint32_t* seen = observed.OfThisMicroBatch();
  if (seen == nullptr || value == 0) return;
  uint32_t* end = seen + (value > 0 ? 1 : 0);
  if (BitCast<uint32_t>(value) > *end) AtomicMax(end, BitCast<uint32_t>(value));
}

template <class Source>
void Sums(CudaQueue& queue, const Call& call) {
  const Source source(call);
  int32_t* sums = call.Out<int32_t>(0);
  BlockLauncher(queue).Map(call.output(0).elements(), 1,
                           [=] OCTAVO_DEVICE_LAMBDA(int64_t i, int64_t) { sums[i] = source(i); });
}

template <class Source>
void Requantized(CudaQueue& queue, const Call& call) {
  const Source source(call);
  const Requantization to(call);
  const MultiplierTable table(to.multipliers, to.channels);
  BlockLauncher(queue).Map(
      call.output(0).elements() / kVectorChannels, 1,
      [=] OCTAVO_DEVICE_LAMBDA(int64_t byte, int64_t) {
        const portable::Limits limits = *to.limits;
        uint8_t passes = 0;
        for (int bit = 0; bit < kVectorChannels; ++bit) {
          const int64_t i = byte * kVectorChannels + bit, c = i % to.channels;
          const auto sum = static_cast<int32_t>(static_cast<uint32_t>(source(i)) + to.offsets[c]);
          const int32_t steps = to.in_float ? RescaleInFloat(sum, table.multiplier(c))
                                            : RescaleRoundingTwice(sum, table.multiplier(c));
          const int32_t kept = Clamp(steps, limits.low - limits.zero, limits.high - limits.zero);
          to.y[i] = static_cast<uint8_t>(kept + limits.zero);
          if (kept == steps && sum > limits.dead_sum) passes |= 1 << bit;
          Observe(to.observed, Clamp(Widen(sum) * table.unit(c), to.low, to.high));
        }
        if (to.mask != nullptr) to.mask[byte] = passes;
      });
}

OCTAVO_DEVICE bool Passes(const uint8_t* mask, int64_t i) {
  return mask == nullptr || (mask[i / kVectorChannels] >> i % kVectorChannels & 1) != 0;
}

template <class Source, class T>
void Gradient(CudaQueue& queue, const Call& call) {
  const Source source(call);
  const GradientOperands<T> to(call);
  BlockLauncher(queue).Map(
      call.output(0).elements(), 1, [=] OCTAVO_DEVICE_LAMBDA(int64_t i, int64_t) {
        const float sum = source(i) + (to.addend != nullptr ? Widen(to.addend[i]) : 0.0F);
        to.dx[i] = Narrow<T>(Passes(to.mask, i) ? sum : 0.0F);
        if (to.branch_dx != nullptr) to.branch_dx[i] = Passes(to.branch_mask, i) ? to.dx[i] : T{};
      });
}

void ConvAccumulators(CudaQueue& queue, const Call& call) {
  Sums<portable::ConvAccumulators>(queue, call);
}
void DepthwiseAccumulators(CudaQueue& queue, const Call& call) { Sums<DepthwiseSum>(queue, call); }

void ConvRequantize(CudaQueue& queue, const Call& call) {
  Requantized<portable::ConvAccumulators>(queue, call);
}
void DepthwiseRequantize(CudaQueue& queue, const Call& call) {
  Requantized<DepthwiseSum>(queue, call);
}
void Requantize(CudaQueue& queue, const Call& call) {
  Requantized<portable::StoredAccumulators>(queue, call);
}
void CenterRequantize(CudaQueue& queue, const Call& call) {
  Requantized<portable::CenteredValues>(queue, call);
}
void AddRequantize(CudaQueue& queue, const Call& call) {
  Requantized<portable::AddedValues>(queue, call);
}

void ConvInputGradient(CudaQueue& queue, const Call& call) {
  Gradient<InputGradient, BFloat16>(queue, call);
}
void MaxPoolGradient(CudaQueue& queue, const Call& call) {
  Gradient<PooledGradient, BFloat16>(queue, call);
}
void PassGradient(CudaQueue& queue, const Call& call) {
  if (call.input(0).dtype == DType::kFloat32)
    return Gradient<StoredGradient<float>, float>(queue, call);
  Gradient<StoredGradient<BFloat16>, BFloat16>(queue, call);
}

// An image at a time.
void ConvWeightGradient(CudaQueue& queue, const Call& call) {
  const WeightGradientOperands to(call, 1);
  BlockLauncher(queue).Map(
      to.shape.window.batch, call.output(0).elements(),
      [=] OCTAVO_DEVICE_LAMBDA(int64_t image, int64_t weight) {
        const ConvShape& s = to.shape;
        const WindowAxis &down = s.window.y, &across = s.window.x;
        const auto channel = static_cast<int>(weight % to.weights_in_tap),
                   tap = static_cast<int>(weight / to.weights_in_tap % s.window.taps()),
                   filter = static_cast<int>(weight / to.weights_in_tap / s.window.taps());
        const BFloat16* dy = to.dy + image * down.out * across.out * s.outputs + filter;
        const uint8_t* x =
            to.x + image * down.in * across.in * s.inputs + s.FirstInput(filter) + channel;
        float sum = 0, bias_sum = 0;
        for (int i = 0; i < down.out; ++i) {
          for (int j = 0; j < across.out; ++j, dy += s.outputs) {
            const int row = down.Source(i, tap / across.kernel),
                      column = across.Source(j, tap % across.kernel);
            bias_sum += Widen(*dy);
            if (!down.Inside(row) || !across.Inside(column)) continue;
            sum += Widen(*dy) * Dequantize(x[(row * across.in + column) * s.inputs], *to.qparams);
          }
        }
        AtomicAdd(to.weight_sums + weight, ToFixedPoint(sum * GainOfShift(to.shift)));
        if (to.bias_sums != nullptr && tap == 0 && channel == 0)
          AtomicAdd(to.bias_sums + filter, ToFixedPoint(bias_sum));
      });
}

void QuantizePixels(CudaQueue& queue, const Call& call) {
  const PixelOperands of(call);
  BlockLauncher(queue).Map(of.count, 1, [=] OCTAVO_DEVICE_LAMBDA(int64_t i, int64_t) {
    const float x = of.Normalized(of.pixels[i], static_cast<int>(i % of.period));
    of.y[i] = static_cast<uint8_t>(of.Quantized(x, *of.qparams));
    Observe(of.observed, x);
  });
}

void Unfold(CudaQueue& queue, const Call& call) {
  const UnfoldOperands of(call);
  BlockLauncher(queue).Map(
      call.output(0).rows(), of.channels, [=] OCTAVO_DEVICE_LAMBDA(int64_t pixel, int64_t c) {
        const int64_t at = pixel % of.width * of.stride - of.before + c;
        of.y[pixel * of.channels + c] = c < of.span && at >= 0 && at < of.line_bytes
                                            ? of.x[pixel / of.width * of.line_bytes + at]
                                            : static_cast<uint8_t>(of.qparams->zero);
      });
}

void MaxPool(CudaQueue& queue, const Call& call) {
  const uint8_t* x = call.In<uint8_t>(0);
  uint8_t *y = call.Out<uint8_t>(0), *winners = call.Out<uint8_t>(1);
  const int64_t n = call.input(0).columns();
  BlockLauncher(queue).ReduceWindows(
      WindowOf(call.input(0).shape, call.attrs<WindowAttrs>()), n, ArgMax(),
      [=] OCTAVO_PORTABLE(int64_t pixel, int64_t c, int tap) {
        return Pair<float>{Widen(x[pixel * n + c]), Widen(tap)};
      },
      [=] OCTAVO_PORTABLE(int64_t pixel, int64_t c, Pair<float> best) {
        y[pixel * n + c] = static_cast<uint8_t>(best.first);
        winners[pixel * n + c] = static_cast<uint8_t>(best.second);
      });
}

void BatchMatmul(CudaQueue& queue, const Call& call) {
  BlockLauncher launcher(queue);
  const DType dtype = call.input(0).dtype;
  if (dtype == DType::kBFloat16) return portable::BatchMatmul<BFloat16>(launcher, call);
  if (dtype == DType::kInt16) return portable::BatchMatmulAccumulators<int16_t>(launcher, call);
  portable::BatchMatmulAccumulators<uint8_t>(launcher, call);
}

void RepeatBytes(CudaQueue& queue, char* memory, int64_t period, int64_t bytes) {
  BlockLauncher(queue).Map(CeilDivide(bytes, period) - 1, period,
                           [=] OCTAVO_DEVICE_LAMBDA(int64_t copy, int64_t i) {
                             const int64_t at = (copy + 1) * period + i;
                             if (at < bytes) memory[at] = memory[i];
                           });
}

void CountDifferences(CudaQueue& queue, const char* a, const char* b, int64_t bytes,
                      int64_t* count) {
  BlockLauncher(queue).Map(1, bytes, [=] OCTAVO_DEVICE_LAMBDA(int64_t, int64_t i) {
    if (a[i] != b[i]) AtomicAdd(count, 1);
  });
}

}  // namespace octavo::gpu::definitions
