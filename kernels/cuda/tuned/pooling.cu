// Max pooling of quantized values. The tap that won is stored as a byte.
#include "kernels/cuda/tuned/epilogues.h"
#include "kernels/cuda/tuned/tuned.h"

namespace octavo::gpu {
namespace {

constexpr int kPooledRowsInStrip = 2;

struct MaxPoolKernel {
  static constexpr int kThreads = Strips::kThreads, kResidentBlocks = 8;

  OCTAVO_DEVICE void operator()() const {
    const Strips::Strip strip = strips.OfThisThread();
    for (int row = strip.first_y; row < strip.end_y; ++row) {
      // The value lies above the tap's complement, so that the earliest greatest wins.
      Channels<uint32_t> best = {};
      w.ForEachUnder({strip.image, row, strip.x}, [&](int64_t pixel, int tap) {
        const Words<2> values = Load<2>(x + (static_cast<int>(pixel) * channels + strip.channel));
        OCTAVO_UNROLL
        for (int c = 0; c < kVectorChannels; ++c)
          best[c] = Max(best[c], PickBytes(values.word[c / 4], 0xFF - tap, 0x5504 + c % 4 * 16));
      });
      Channels<uint32_t> greatest, taps;
      OCTAVO_UNROLL
      for (int c = 0; c < kVectorChannels; ++c) {
        greatest[c] = best[c] >> 8;
        taps[c] = ~best[c];
      }
      const int at = ((strip.image * w.y.out + row) * w.x.out + strip.x) * channels + strip.channel;
      StoreBytes(y + at, greatest);
      StoreBytes(winners + at, taps);
    }
  }

  const uint8_t* x;
  uint8_t *y, *winners;
  Window w;
  int channels;
  Strips strips;
};

// At most two windows cover a pixel along each axis, and they have no dilation.
struct MaxPoolGradientKernel {
  static constexpr int kThreads = Strips::kThreads, kResidentBlocks = 8;

  OCTAVO_DEVICE void operator()() const {
    const Strips::Strip strip = strips.OfThisThread();
    const StoreGradient<BFloat16>::Writer writer = {epilogue, strip.channel};
    const auto [last_column, first_tap_x] = stride_x.Divide(strip.x + w.x.before);
    for (int y = strip.first_y; y < strip.end_y; ++y) {
      const int pixel = (strip.image * w.y.in + y) * w.x.in + strip.x;
      const auto fetched = writer.Fetch(pixel);
      const auto [last_row, first_tap_y] = stride_y.Divide(y + w.y.before);
      Channels<float> sums = {};
      OCTAVO_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int row = last_row - i / 2, tap_y = first_tap_y + i / 2 * w.y.stride;
        const int column = last_column - i % 2, tap_x = first_tap_x + i % 2 * w.x.stride;
        if (tap_y >= w.y.kernel || tap_x >= w.x.kernel || !Within(row, w.y.out) ||
            !Within(column, w.x.out))
          continue;
        const int at =
            ((strip.image * w.y.out + row) * w.x.out + column) * epilogue.channels + strip.channel;
        const auto gradient = Packed<BFloat16>::From(dy + at);
        const Words<2> won = Load<2>(winners + at);
        const uint32_t tap = tap_y * w.x.kernel + tap_x;
        OCTAVO_UNROLL
        for (int c = 0; c < kVectorChannels; ++c) {
          if (ByteOf(won, c) == tap) sums[c] += gradient[c];
        }
      }
      writer.Write(pixel, sums, fetched);
    }
  }

  const BFloat16* dy;
  const uint8_t* winners;
  Window w;
  Divisor stride_y, stride_x;
  Strips strips;
  StoreGradient<BFloat16> epilogue;
};

}  // namespace

void MaxPool(CudaQueue& queue, const Call& call) {
  const Window w = WindowOf(call.input(0).shape, call.attrs<WindowAttrs>());
  const auto channels = static_cast<int>(call.input(0).columns());
  const Strips strips(w.batch, w.y.out, w.x.out, channels, kPooledRowsInStrip);
  Launch(queue, strips.blocks(), 0,
         MaxPoolKernel{call.In<uint8_t>(0), call.Out<uint8_t>(0), call.Out<uint8_t>(1), w, channels,
                       strips});
}

void MaxPoolGradient(CudaQueue& queue, const Call& call) {
  const Window w = WindowOf(call.output(0).shape, call.attrs<WindowAttrs>());
  const StoreGradient<BFloat16> epilogue(call);
  const Strips strips(w.batch, w.y.in, w.x.in, epilogue.channels, 2 * kPooledRowsInStrip);
  Launch(queue, strips.blocks(), 0,
         MaxPoolGradientKernel{call.In<BFloat16>(0), call.In<uint8_t>(1), w, Divisor(w.y.stride),
                               Divisor(w.x.stride), strips, epilogue});
}

}  // namespace octavo::gpu
