// Convolutions in which each channel has one filter of its own. Filters are [taps, channels].
// kSize is the height and width of a window that is known when compiling, or 0.
#include "kernels/cuda/tuned/epilogues.h"
#include "kernels/cuda/tuned/tuned.h"

namespace octavo::gpu {
namespace {

constexpr int kRowsInStrip = 8;

bool IsThreeByThree(const Window& w) { return w.y.kernel == 3 && w.x.kernel == 3; }

template <class Epilogue, int kSize>
struct DepthwiseKernel {
  static constexpr int kThreads = Strips::kThreads, kResidentBlocks = 3;

  OCTAVO_DEVICE void operator()() const {
    const Strips::Strip strip = strips.OfThisThread();
    const int height = kSize > 0 ? kSize : w.y.kernel, width = kSize > 0 ? kSize : w.x.kernel;
    const uint32_t padding = InEachByte(qparams->zero);
    typename Epilogue::Writer writer = {epilogue, strip.channel};
    for (int y = strip.first_y; y < strip.end_y; ++y) {
      Channels<int32_t> sums = {};
      OCTAVO_UNROLL
      for (int i = 0; i < height; ++i) {
        const int row = w.y.Source(y, i), line = (strip.image * w.y.in + row) * w.x.in;
        OCTAVO_UNROLL
        for (int j = 0; j < width; ++j) {
          const int column = w.x.Source(strip.x, j);
          const Words<2> values = Within(row, w.y.in) && Within(column, w.x.in)
                                      ? Load<2>(x + ((line + column) * channels + strip.channel))
                                      : Words<2>{padding, padding};
          const Words<2> weights = Load<2>(filters + ((i * width + j) * channels + strip.channel));
          OCTAVO_UNROLL
          for (int c = 0; c < kVectorChannels; ++c) {
            sums[c] =
                DotBytes(values.word[c / 4] & 0xFFU << c % 4 * 8, weights.word[c / 4], sums[c]);
          }
        }
      }
      writer.Write((strip.image * w.y.out + y) * w.x.out + strip.x, sums, {});
    }
    writer.Finish();
  }

  const uint8_t* x;
  const int8_t* filters;
  const QuantParams* qparams;
  Window w;
  int channels;
  Strips strips;
  Epilogue epilogue;
};

template <class Epilogue>
void Depthwise(CudaQueue& queue, const Call& call) {
  const ConvShape s = ConvShapeOf(ConvPass::kAccumulators, call.spec);
  const Strips strips(s.window.batch, s.window.y.out, s.window.x.out, s.inputs, kRowsInStrip);
  const auto launch = [&](auto size) {
    Launch(queue, strips.blocks(), 0,
           DepthwiseKernel<Epilogue, decltype(size)::value>{call.In<uint8_t>(0), call.In<int8_t>(1),
                                                            call.In<QuantParams>(2), s.window,
                                                            s.inputs, strips, Epilogue(call)});
  };
  if (IsThreeByThree(s.window)) return launch(std::integral_constant<int, 3>());
  launch(std::integral_constant<int, 0>());
}

// Only every stride-th tap meets a given input position, so a window of 3 has kTaps = 3 of them
// along an axis at stride 1, and at most 2 at stride 2. With kTaps = 0 any window will do. Either
// the stride or the dilation is 1.
template <int kTaps>
struct DepthwiseInputGradientKernel {
  static constexpr int kThreads = Strips::kThreads, kResidentBlocks = 4;

  OCTAVO_DEVICE void operator()() const {
    const Strips::Strip strip = strips.OfThisThread();
    const int height = kTaps > 0 ? kTaps : w.y.kernel, width = kTaps > 0 ? kTaps : w.x.kernel;
    const StoreGradient<BFloat16>::Writer writer = {epilogue, strip.channel};
    const auto [last_column, first_tap_x] = stride_x.Divide(strip.x + w.x.before);
    for (int y = strip.first_y; y < strip.end_y; ++y) {
      const int pixel = (strip.image * w.y.in + y) * w.x.in + strip.x;
      const auto fetched = writer.Fetch(pixel);
      const auto [last_row, first_tap_y] = stride_y.Divide(y + w.y.before);
      Channels<float> sums = {};
      OCTAVO_UNROLL
      for (int i = 0; i < height; ++i) {
        const int row = last_row - i * w.y.dilation, tap_y = first_tap_y + i * w.y.stride;
        OCTAVO_UNROLL
        for (int j = 0; j < width; ++j) {
          const int column = last_column - j * w.x.dilation, tap_x = first_tap_x + j * w.x.stride;
          Packed<BFloat16> gradient, weights;
          if (tap_y < w.y.kernel && tap_x < w.x.kernel && Within(row, w.y.out) &&
              Within(column, w.x.out)) {
            const int over = (strip.image * w.y.out + row) * w.x.out + column;
            gradient = Packed<BFloat16>::From(dy + (over * epilogue.channels + strip.channel));
            weights = Packed<BFloat16>::From(
                filters + ((tap_y * w.x.kernel + tap_x) * epilogue.channels + strip.channel));
          }
          OCTAVO_UNROLL
          for (int c = 0; c < kVectorChannels; ++c)
            sums[c] = fmaf(gradient[c], weights[c], sums[c]);
        }
      }
      writer.Write(pixel, sums, fetched);
    }
  }

  const BFloat16 *dy, *filters;
  Window w;
  Divisor stride_y, stride_x;
  Strips strips;
  StoreGradient<BFloat16> epilogue;
};

// A block sums up to nine taps of 32 channels over a part of the pixels, 32 pixels at a time.
struct DepthwiseWeightGradientKernel {
  static constexpr int kThreads = 128, kResidentBlocks = 3;
  static constexpr int kTaps = 9, kVectors = 4, kChannels = kVectors * kVectorChannels;
  static constexpr int kPixelsAtOnce = kThreads / kVectors;
  static constexpr int kSumsInBlock = (kTaps + 1) * kChannels;
  static constexpr int kSharedBytes = kThreads / kWarp * kSumsInBlock * sizeof(float);
  using Sums = Channels<float>[kTaps + 1];  // The last are the bias's.

  OCTAVO_DEVICE void operator()() const {
    const int channel = ThisBlock().x * kChannels + ThisThread() % kVectors * kVectorChannels;
    Sums sums = {};
    if (channel < to.filters) SumPixels(channel, sums);

    float* of_warps = reinterpret_cast<float*>(SharedMemory());
    float* own =
        of_warps + ThisThread() / kWarp * kSumsInBlock + ThisThread() % kVectors * kVectorChannels;
    OCTAVO_UNROLL
    for (int i = 0; i < (kTaps + 1) * kVectorChannels; ++i) {
      float sum = sums[i / kVectorChannels][i % kVectorChannels];
      OCTAVO_UNROLL
      for (int mask = kVectors; mask < kWarp; mask *= 2) sum += ShuffleXor(sum, mask);
      if (ThisThread() % kWarp < kVectors)
        own[i / kVectorChannels * kChannels + i % kVectorChannels] = sum;
    }
    SyncBlock();
    for (int i = ThisThread(); i < kSumsInBlock; i += kThreads) {
      const int c = i / (kTaps + 1), slot = i % (kTaps + 1);
      float sum = 0;
      for (int warp = 0; warp < kThreads / kWarp; ++warp)
        sum += of_warps[warp * kSumsInBlock + slot * kChannels + c];
      Add(ThisBlock().x * kChannels + c, slot, sum);
    }
  }

  OCTAVO_DEVICE void SumPixels(int channel, Sums& sums) const {
    // A byte in the last place of this float adds to it exactly.
    constexpr float kCarrier = 0x1p23F;
    const Window& w = to.shape.window;
    const uint32_t padding = InEachByte(to.qparams->zero);
    const float carried_zero = kCarrier + to.qparams->zero;
    int down[kTaps], across[kTaps];
    OCTAVO_UNROLL
    for (int t = 0; t < kTaps; ++t) {
      const auto [tap_y, tap_x] = width.Divide(ThisBlock().y * kTaps + t);
      down[t] = w.y.Source(0, tap_y);
      across[t] = w.x.Source(0, tap_x);
    }
    const int first = ThisBlock().z * pixels_in_part, end = Min(pixels, first + pixels_in_part);
    for (int pixel = first + ThisThread() / kVectors; pixel < end; pixel += kPixelsAtOnce) {
      const Pixel at = find(pixel);
      const auto gradient = Packed<BFloat16>::From(to.dy + (pixel * to.filters + channel));
      OCTAVO_UNROLL
      for (int t = 0; t < kTaps; ++t) {
        const int y = at.y * w.y.stride + down[t], x = at.x * w.x.stride + across[t];
        const Words<2> values =
            Within(y, w.y.in) && Within(x, w.x.in)
                ? Load<2>(to.x + (((at.image * w.y.in + y) * w.x.in + x) * to.filters + channel))
                : Words<2>{padding, padding};
        OCTAVO_UNROLL
        for (int c = 0; c < kVectorChannels; ++c) {
          const uint32_t carried =
              PickBytes(values.word[c / 4], BitCast<uint32_t>(kCarrier), 0x7650 + c % 4);
          sums[t][c] = fmaf(gradient[c], BitCast<float>(carried) - carried_zero, sums[t][c]);
        }
      }
      OCTAVO_UNROLL
      for (int c = 0; c < kVectorChannels; ++c) sums[kTaps][c] += gradient[c];
    }
  }

  OCTAVO_DEVICE void Add(int channel, int slot, float sum) const {
    const int taps = to.shape.window.taps(), tap = ThisBlock().y * kTaps + slot;
    if (channel >= to.filters) return;
    if (slot < kTaps && tap < taps)
      to.Add(to.weight_sums + (channel * taps + tap), sum * to.qparams->scale,
             GainOfShift(to.shift));
    if (slot == kTaps && ThisBlock().y == 0 && to.bias_sums != nullptr)
      to.Add(to.bias_sums + channel, sum);
  }

  WeightGradientOperands to;
  PixelFinder find;
  Divisor width;
  int pixels, pixels_in_part;
};

}  // namespace

void DepthwiseAccumulators(CudaQueue& queue, const Call& call) {
  Depthwise<StoreAccumulators>(queue, call);
}

void DepthwiseRequantize(CudaQueue& queue, const Call& call) {
  Depthwise<StoreRequantized>(queue, call);
}

void DepthwiseInputGradient(CudaQueue& queue, const Call& call) {
  const ConvShape s = ConvShapeOf(ConvPass::kInputGradient, call.spec);
  const Window& w = s.window;
  const Strips strips(w.batch, w.y.in, w.x.in, s.inputs, kRowsInStrip);
  const auto launch = [&](auto taps) {
    Launch(queue, strips.blocks(), 0,
           DepthwiseInputGradientKernel<decltype(taps)::value>{
               call.In<BFloat16>(0), call.In<BFloat16>(1), w, Divisor(w.y.stride),
               Divisor(w.x.stride), strips, StoreGradient<BFloat16>(call)});
  };
  const int64_t taps = Max(CeilDivide(w.y.kernel, w.y.stride), CeilDivide(w.x.kernel, w.x.stride));
  if (taps <= 2) return launch(std::integral_constant<int, 2>());
  if (taps == 3) return launch(std::integral_constant<int, 3>());
  launch(std::integral_constant<int, 0>());
}

// The split must not depend on the card, or the bits would.
void DepthwiseWeightGradient(CudaQueue& queue, const Call& call) {
  using Kernel = DepthwiseWeightGradientKernel;
  constexpr int64_t kWantedBlocks = 396, kLeastPixels = 8 * Kernel::kPixelsAtOnce;
  const ConvShape s = ConvShapeOf(ConvPass::kWeightGradient, call.spec);
  const int64_t pixels = s.window.output_pixels(), across = CeilDivide(s.inputs, Kernel::kChannels),
                down = CeilDivide(s.window.taps(), Kernel::kTaps);
  const int64_t wanted_parts = Max<int64_t>(1, kWantedBlocks / (across * down));
  const int64_t in_part =
      RoundUp(Max(kLeastPixels, CeilDivide(pixels, wanted_parts)), Kernel::kPixelsAtOnce);
  const int64_t parts = CeilDivide(pixels, in_part);
  Launch(queue, {static_cast<int>(across), static_cast<int>(down), static_cast<int>(parts)},
         Kernel::kSharedBytes,
         Kernel{{call, parts},
                {s.window.y.out, s.window.x.out},
                Divisor(s.window.x.kernel),
                static_cast<int>(pixels),
                static_cast<int>(in_part)});
}

}  // namespace octavo::gpu
