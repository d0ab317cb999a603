// The gradient of a convolution's weights on tensor cores: filters times the taps and channels of a
// window, over pixels. It reads the stored bytes of x, since a quantized value less its zero point
// is exact in bf16. The pixels are split among blocks, at places that follow from the shape alone.
#include "kernels/cuda/tuned/operands.h"
#include "kernels/cuda/tuned/tuned.h"
#include "kernels/cuda/tuned/vectors.h"

namespace octavo::gpu {
namespace {

constexpr int kPixelsInStage = 32, kGradientStages = 4, kChunkBytes = 16;

// The bytes 0 and 2 of a word, less the zero point, as two bf16 values. bf16 has room for seven
// bits beside an exponent, so the eighth picks what is subtracted. Every step is exact.
OCTAVO_DEVICE uint32_t CenteredPair(uint32_t bytes, uint32_t middle_less_zero) {
  const uint32_t low_bits_plus_128 = (bytes & 0x007F007F) | 0x43004300;
  const uint32_t minus_128_or_256 = (bytes & 0x00800080) ^ 0xC380C380;
  return AddPairs(AddPairs(low_bits_plus_128, minus_128_or_256), middle_less_zero);
}

// A block makes the sums of kFilters filters at kColumns places of the window; a warp, those of
// kWarpFilters at 32.
template <int kFilters, int kColumns, int kWarpFilters>
struct WeightGradientKernel {
  static constexpr int kWarpsAcross = kColumns / 32, kDown = kWarpFilters / 16;
  static constexpr int kThreads = kFilters / kWarpFilters * kWarpsAcross * kWarp;
  static constexpr int kResidentBlocks = kThreads > 128 ? 2 : 4;
  // A chunk more in each row keeps eight rows in different banks.
  static constexpr int kDyRow = 2 * kFilters + kChunkBytes, kXRow = kColumns + kChunkBytes;
  static constexpr int kStageBytes = kPixelsInStage * (kDyRow + kXRow);

  struct Sums {
    float weights[kDown][4][4];
    float bias[4];  // Column i of this matrix is for the i-th sixteen filters.
  };

  OCTAVO_DEVICE void operator()() const {
    const int warp = ThisThread() / kWarp;
    const int warp_filter = warp / kWarpsAcross * kWarpFilters,
              warp_column = warp % kWarpsAcross * 32;
    const int first_column = ThisBlock().x * kColumns, first_filter = ThisBlock().y * kFilters;
    const int first_pixel = ThisBlock().z * pixels_in_part,
              end_pixel = Min(pixels, first_pixel + pixels_in_part);
    const int stages = (end_pixel - first_pixel + kPixelsInStage - 1) / kPixelsInStage;
    const bool has_work = first_column + warp_column < columns,
               sums_bias = to.bias_sums != nullptr && first_column + warp_column == 0;
    const float zero = to.qparams->zero;
    const uint32_t middle_less_zero = NarrowPair(kUnsignedOffset - zero, kUnsignedOffset - zero);
    const Tap tap = TapOf(first_column + ThisThread() % (kColumns / kChunkBytes) * kChunkBytes);
    const auto start_loading = [&](int stage) {
      if (stage < stages) {
        char* memory = SharedMemory() + stage % kGradientStages * kStageBytes;
        const int pixel = first_pixel + stage * kPixelsInStage;
        LoadDy(memory, pixel, end_pixel, first_filter);
        LoadX(memory + kPixelsInStage * kDyRow, pixel, end_pixel, tap, InEachByte(zero));
      }
      CommitCopies();
    };

    Sums sums = {};
    for (int stage = 0; stage < kGradientStages - 1; ++stage) start_loading(stage);
    for (int stage = 0; stage < stages; ++stage) {
      AwaitCopies<kGradientStages - 2>();
      SyncBlock();
      start_loading(stage + kGradientStages - 1);
      if (!has_work) continue;
      const char* memory = SharedMemory() + stage % kGradientStages * kStageBytes;
      OCTAVO_UNROLL
      for (int pixel = 0; pixel < kPixelsInStage; pixel += 16) {
        Multiply(memory + pixel * kDyRow + 2 * warp_filter,
                 memory + kPixelsInStage * kDyRow + pixel * kXRow + warp_column, middle_less_zero,
                 sums_bias, sums);
      }
    }
    SyncBlock();  // The stages' memory is used again.
    if (has_work) AddWeights(sums, first_filter + warp_filter, first_column + warp_column);
    if (sums_bias) AddBias(sums, first_filter + warp_filter);
  }

  // Where a column of the product lies in the window.
  struct Tap {
    int down, across, channel;
    bool exists;
  };

  OCTAVO_DEVICE Tap TapOf(int column) const {
    const Window& w = to.shape.window;
    const int tap = column / to.shape.inputs;
    return {w.y.Source(0, tap / w.x.kernel), w.x.Source(0, tap % w.x.kernel),
            column % to.shape.inputs, column < columns};
  }

  OCTAVO_DEVICE void LoadDy(char* tile, int first_pixel, int end_pixel, int first_filter) const {
    constexpr int kChunks = 2 * kFilters / kChunkBytes;
    const int chunk = ThisThread() % kChunks, filter = first_filter + chunk * kVectorChannels;
    OCTAVO_UNROLL
    for (int i = 0; i < kPixelsInStage * kChunks / kThreads; ++i) {
      const int row = (ThisThread() + i * kThreads) / kChunks;
      char* place = tile + row * kDyRow + chunk * kChunkBytes;
      if (first_pixel + row < end_pixel && filter < to.shape.outputs) {
        CopyAsync(place, to.dy + ((first_pixel + row) * to.shape.outputs + filter));
      } else {
        Store(place, Words<4>{});
      }
    }
  }

  OCTAVO_DEVICE void LoadX(char* tile, int first_pixel, int end_pixel, const Tap& tap,
                           uint32_t padding) const {
    constexpr int kChunks = kColumns / kChunkBytes;
    const Window& w = to.shape.window;
    OCTAVO_UNROLL
    for (int i = 0; i * kThreads < kPixelsInStage * kChunks; ++i) {
      const int row = (ThisThread() + i * kThreads) / kChunks;
      if (kThreads > kPixelsInStage * kChunks && row >= kPixelsInStage) return;
      const Pixel at = find(first_pixel + row);
      const int y = at.y * w.y.stride + tap.down, x = at.x * w.x.stride + tap.across;
      char* place = tile + row * kXRow + ThisThread() % kChunks * kChunkBytes;
      if (first_pixel + row < end_pixel && tap.exists && Within(y, w.y.in) && Within(x, w.x.in)) {
        CopyAsync(place,
                  to.x + (((at.image * w.y.in + y) * w.x.in + x) * to.shape.inputs + tap.channel));
      } else {
        Store(place, Words<4>{padding, padding, padding, padding});
      }
    }
  }

  // Over 16 pixels. x is transposed as pairs of channels, so that matrix 2h + odd holds the even or
  // the odd channels of half h of the warp's 32.
  OCTAVO_DEVICE static void Multiply(const char* dy, const char* x, uint32_t middle_less_zero,
                                     bool sums_bias, Sums& sums) {
    constexpr uint32_t kOnes = 0x3F803F80;
    const int lane = ThisThread() % kWarp;
    const Words<4> bytes = LoadMatrices<true>(x + lane % 16 * kXRow + lane / 16 * kChunkBytes);
    Words<4> a[kDown];
    OCTAVO_UNROLL
    for (int i = 0; i < kDown; ++i) {
      a[i] = LoadMatrices<true>(dy + (lane % 8 + lane / 16 * 8) * kDyRow +
                                (2 * i + lane / 8 % 2) * kChunkBytes);
    }
    OCTAVO_UNROLL
    for (int j = 0; j < 4; ++j) {
      const uint32_t b0 = CenteredPair(bytes.word[j / 2 * 2] >> j % 2 * 8, middle_less_zero),
                     b1 = CenteredPair(bytes.word[j / 2 * 2 + 1] >> j % 2 * 8, middle_less_zero);
      OCTAVO_UNROLL
      for (int i = 0; i < kDown; ++i) MultiplyMatrices(sums.weights[i][j], a[i], b0, b1);
    }
    if (!sums_bias) return;
    OCTAVO_UNROLL
    for (int i = 0; i < kDown; ++i) {
      const uint32_t ones_in_column = lane / 4 == i ? kOnes : 0;
      MultiplyMatrices(sums.bias, a[i], ones_in_column, ones_in_column);
    }
  }

  // The sums pass through shared memory, so that a warp adds to 32 neighbouring weights at once.
  OCTAVO_DEVICE void AddWeights(const Sums& sums, int first_filter, int first_column) const {
    constexpr int kRow = 33;
    const int lane = ThisThread() % kWarp, column = first_column + lane;
    float* tile = reinterpret_cast<float*>(SharedMemory()) + ThisThread() / kWarp * 16 * kRow;
    const int channel = column % to.shape.inputs,
              filter_size = to.shape.window.taps() * to.weights_in_tap;
    int64_t* first_sum = to.weight_sums + (column / to.shape.inputs * to.weights_in_tap + channel);
    const bool is_weight = column < columns && channel < to.weights_in_tap;
    const float scale = to.qparams->scale, gain = GainOfShift(to.shift);
    OCTAVO_UNROLL
    for (int i = 0; i < kDown; ++i) {
      OCTAVO_UNROLL
      for (int k = 0; k < 16; ++k) {
        const int j = k / 4, item = k % 4;
        tile[(lane / 4 + item / 2 * 8) * kRow + j / 2 * 16 + lane % 4 * 4 + item % 2 * 2 + j % 2] =
            sums.weights[i][j][item];
      }
      SyncWarp();
      const int filter = first_filter + 16 * i;
      for (int row = 0; is_weight && row < Min(16, to.filters - filter); ++row)
        to.Add(first_sum + (filter + row) * filter_size, tile[row * kRow + lane] * scale, gain);
      SyncWarp();
    }
  }

  OCTAVO_DEVICE void AddBias(const Sums& sums, int first_filter) const {
    const int lane = ThisThread() % kWarp;
    OCTAVO_UNROLL
    for (int item = 0; item < 4; ++item) {
      const int column = lane % 4 * 2 + item % 2;
      const int filter = first_filter + 16 * column + item / 2 * 8 + lane / 4;
      if (column < kDown && filter < to.filters) to.Add(to.bias_sums + filter, sums.bias[item]);
    }
  }

  WeightGradientOperands to;
  PixelFinder find;
  int pixels, pixels_in_part, columns;
};

// More parts fill the card, and each costs an atomic addition for every weight. The choice must not
// depend on the card, or the bits would.
template <int kFilters, int kColumns, int kWarpFilters>
void LaunchParts(CudaQueue& queue, const Call& call, const ConvShape& s) {
  using Kernel = WeightGradientKernel<kFilters, kColumns, kWarpFilters>;
  constexpr int64_t kWantedThreads = 40'000, kLeastPixels = 256;
  const int columns = s.window.taps() * s.inputs;
  const int64_t pixels = s.window.output_pixels(), across = CeilDivide(columns, kColumns),
                down = CeilDivide(s.outputs, kFilters);
  const int64_t wanted_parts = Max<int64_t>(1, kWantedThreads / Kernel::kThreads / (across * down));
  const int64_t in_part =
      RoundUp(Max(kLeastPixels, CeilDivide(pixels, wanted_parts)), kPixelsInStage);
  const int64_t parts = CeilDivide(pixels, in_part);
  Launch(queue, {static_cast<int>(across), static_cast<int>(down), static_cast<int>(parts)},
         kGradientStages * Kernel::kStageBytes,
         Kernel{{call, parts},
                {s.window.y.out, s.window.x.out},
                static_cast<int>(pixels),
                static_cast<int>(in_part),
                columns});
}

}  // namespace

void ConvWeightGradient(CudaQueue& queue, const Call& call) {
  const ConvShape s = ConvShapeOf(ConvPass::kWeightGradient, call.spec);
  if (s.outputs <= 32) return LaunchParts<32, 128, 32>(queue, call, s);
  if (s.window.taps() * s.inputs <= 64) return LaunchParts<128, 32, 32>(queue, call, s);
  if (RoundUp(s.outputs, 64) % 128 != 0) return LaunchParts<64, 128, 64>(queue, call, s);
  LaunchParts<128, 128, 64>(queue, call, s);
}

}  // namespace octavo::gpu
