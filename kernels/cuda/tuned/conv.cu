// Convolutions as implicit matrix products on tensor cores: pixels times filters, over the taps and
// channels of a window. The integer forward pass and the bf16 input gradient move their bytes
// alike, so one kernel does both.
#include "kernels/cuda/tuned/epilogues.h"
#include "kernels/cuda/tuned/tuned.h"

namespace octavo::gpu {
namespace {

// Along one axis, position p reads the source at p * stride + offset + t * step for each of `taps`
// values of t, with the filter's tap first_tap + t * tap_step.
struct GatherAxis {
  int taps, stride, offset, step, first_tap, tap_step;
};

GatherAxis ForwardAxis(const WindowAxis& a) {
  return {a.kernel, a.stride, -a.before, a.dilation, 0, 1};
}

// The input positions that are `phase` more than a multiple of the stride all meet the same taps,
// so each phase is a dense convolution of its own. Either the stride or the dilation is 1.
GatherAxis BackwardAxis(const WindowAxis& a, int phase) {
  const int first_tap = (phase + a.before) % a.stride;
  return {static_cast<int>(CeilDivide(a.kernel - first_tap, a.stride)),
          1,
          (phase + a.before) / a.stride,
          -a.dilation,
          first_tap,
          a.stride};
}

struct ProductAxis {
  static ProductAxis Forward(const WindowAxis& a) { return {a.in, a.out, 1, {ForwardAxis(a)}}; }
  static ProductAxis Backward(const WindowAxis& a) {
    ProductAxis axis = {a.out, a.in, a.stride};
    for (int phase = 0; phase < a.stride; ++phase) axis.of_phase[phase] = BackwardAxis(a, phase);
    return axis;
  }
  int64_t positions() const { return CeilDivide(result, phases); }

  int source, result, phases;
  GatherAxis of_phase[kMostGradientStride];
};

struct Product {
  Product(const Call& call, const Window& window, ProductAxis down, ProductAxis across,
          const QuantParams* padding)
      : source(call.In<char>(0)),
        filters(call.In<char>(1)),
        qparams(padding),
        y(down),
        x(across),
        find(y.positions(), x.positions()),
        rows(static_cast<int>(window.batch * y.positions() * x.positions())),
        columns(static_cast<int>(call.output(0).columns())),
        pixel_bytes(static_cast<int>(call.input(0).bytes() / call.input(0).rows())),
        filter_width(window.x.kernel),
        filter_bytes(window.taps() * pixel_bytes) {}

  const char *source, *filters;
  const QuantParams* qparams;  // Padding is its zero point or, without one, zero.
  ProductAxis y, x;
  PixelFinder find;
  int rows, columns, pixel_bytes, filter_width, filter_bytes;
};

constexpr int kThreadsInTile = 128, kStages = 4;
constexpr int kChunk = 16, kDepth = 64;  // Bytes of one copy, and of one row of a stage.
constexpr int kChunksInRow = kDepth / kChunk, kRowsAtOnce = kThreadsInTile / kChunksInRow;

// The chunks of a row are permuted, so that eight rows of one chunk lie in different banks.
OCTAVO_DEVICE int PlaceInStage(int row, int chunk) {
  return row * kDepth + (chunk ^ (row >> 1 & 3)) * kChunk;
}

// Of 32 filters, the one that goes to that column of the product. This order leaves each thread
// with eight neighbouring channels, which it stores at once.
OCTAVO_DEVICE int FilterInColumn(int column) {
  return column % 8 / 2 * 8 + column / 8 * 2 + column % 2;
}

// Copies one stage after another into shared memory: kRows pixels, and then kColumns filters.
template <int kRows, int kColumns>
class StageLoader {
 public:
  OCTAVO_DEVICE StageLoader(const Product& p, const GatherAxis& y, const GatherAxis& x,
                            int first_row, int first_column)
      : p_(p), y_(y), x_(x), padding_(p.qparams != nullptr ? InEachByte(p.qparams->zero) : 0) {
    const int row = ThisThread() / kChunksInRow, chunk = ThisThread() % kChunksInRow;
    place_ = PlaceInStage(row, chunk);
    OCTAVO_UNROLL
    for (int i = 0; i < kPixels; ++i) {
      const Pixel at = p.find(Min(first_row + row + i * kRowsAtOnce, p.rows - 1));
      top_[i] = at.y * y.stride + y.offset;
      left_[i] = at.x * x.stride + x.offset;
      corner_[i] = ((at.image * p.y.source + top_[i]) * p.x.source + left_[i]) * p.pixel_bytes;
    }
    OCTAVO_UNROLL
    for (int i = 0; i < kFilters; ++i) {
      filter_[i] =
          Min(first_column + i * kRowsAtOnce + FilterInColumn(row), p.columns - 1) * p.filter_bytes;
    }
    Advance(chunk * kChunk);
  }

  OCTAVO_DEVICE void LoadNext(char* stage) {
    const bool in_filter = tap_y_ < y_.taps;
    const int down = tap_y_ * y_.step, across = tap_x_ * x_.step;
    const int from_corner = (down * p_.x.source + across) * p_.pixel_bytes + byte_;
    OCTAVO_UNROLL
    for (int i = 0; i < kPixels; ++i) {
      char* to = stage + place_ + i * kRowsAtOnce * kDepth;
      if (in_filter && Within(top_[i] + down, p_.y.source) &&
          Within(left_[i] + across, p_.x.source)) {
        CopyAsync(to, p_.source + (corner_[i] + from_corner));
      } else {
        Store(to, Words<4>{padding_, padding_, padding_, padding_});
      }
    }
    const int tap = (y_.first_tap + tap_y_ * y_.tap_step) * p_.filter_width + x_.first_tap +
                    tap_x_ * x_.tap_step;
    OCTAVO_UNROLL
    for (int i = 0; i < kFilters; ++i) {
      char* to = stage + place_ + (kRows + i * kRowsAtOnce) * kDepth;
      if (in_filter) {
        CopyAsync(to, p_.filters + (filter_[i] + tap * p_.pixel_bytes + byte_));
      } else {
        Store(to, Words<4>{});
      }
    }
    Advance(kDepth);
  }

 private:
  static constexpr int kPixels = kRows / kRowsAtOnce, kFilters = kColumns / kRowsAtOnce;

  OCTAVO_DEVICE void Advance(int bytes) {
    for (byte_ += bytes; byte_ >= p_.pixel_bytes; byte_ -= p_.pixel_bytes) {
      if (++tap_x_ < x_.taps) continue;
      tap_x_ = 0;
      ++tap_y_;
    }
  }

  const Product& p_;
  const GatherAxis &y_, &x_;
  uint32_t padding_;
  int place_;
  int top_[kPixels], left_[kPixels], corner_[kPixels], filter_[kFilters];
  int tap_y_ = 0, tap_x_ = 0, byte_ = 0;  // Where this thread's next chunk lies in the window.
};

// A block of four warps makes kRows x kColumns sums.
template <class Sum, class Epilogue, int kRows, int kColumns>
struct ConvKernel {
  static constexpr int kThreads = kThreadsInTile;
  static constexpr int kWarpsAcross = kColumns == 32 ? 1 : 2;
  static constexpr int kWarpRows = kRows * kWarpsAcross / 4, kWarpColumns = kColumns / kWarpsAcross;
  static constexpr int kDown = kWarpRows / 16, kAcross = kWarpColumns / 8;  // Matrices of a warp.
  static constexpr int kResidentBlocks = kDown * kAcross > 16 ? 2 : kDown* kAcross > 8 ? 3 : 4;
  static constexpr int kStageBytes = (kRows + kColumns) * kDepth;
  using Sums = Sum[kDown][kAcross][4];

  OCTAVO_DEVICE void operator()() const {
    const auto [row_tile, column_tile] = column_tiles.Divide(ThisBlock().x);
    const int warp = ThisThread() / kWarp;
    const int warp_row = warp / kWarpsAcross * kWarpRows,
              warp_column = warp % kWarpsAcross * kWarpColumns;
    const GatherAxis &y = p.y.of_phase[ThisBlock().y], &x = p.x.of_phase[ThisBlock().z];
    const int stages = (y.taps * x.taps * p.pixel_bytes + kDepth - 1) / kDepth;
    StageLoader<kRows, kColumns> loader(p, y, x, row_tile * kRows, column_tile * kColumns);
    const auto start_loading = [&](int stage) {
      if (stage < stages) loader.LoadNext(SharedMemory() + stage % kStages * kStageBytes);
      CommitCopies();
    };

    Sums sums = {};
    for (int stage = 0; stage < kStages - 1; ++stage) start_loading(stage);
    for (int stage = 0; stage < stages; ++stage) {
      AwaitCopies<kStages - 2>();
      // Every warp's copies have landed, and none still reads the stage that is filled next.
      SyncBlock();
      const char* loaded = SharedMemory() + stage % kStages * kStageBytes;
      Multiply(loaded, 0, warp_row, kRows + warp_column, sums);
      start_loading(stage + kStages - 1);
      Multiply(loaded, 2, warp_row, kRows + warp_column, sums);
    }
    Write(sums, row_tile * kRows + warp_row, column_tile * kColumns + warp_column);
  }

  // Over the two chunks from `chunk` on.
  OCTAVO_DEVICE static void Multiply(const char* stage, int chunk, int pixel_row, int filter_row,
                                     Sums& sums) {
    const int lane = ThisThread() % kWarp;
    const char* pixels = stage + PlaceInStage(pixel_row + lane % 16, chunk + lane / 16);
    const char* filters =
        stage + PlaceInStage(filter_row + lane % 8 + lane / 16 * 8, chunk + lane / 8 % 2);
    Words<4> a[kDown];
    OCTAVO_UNROLL
    for (int i = 0; i < kDown; ++i) a[i] = LoadMatrices<false>(pixels + i * 16 * kDepth);
    OCTAVO_UNROLL
    for (int j = 0; j < kAcross; j += 2) {
      const Words<4> b = LoadMatrices<false>(filters + j * 8 * kDepth);
      OCTAVO_UNROLL
      for (int i = 0; i < kDown; ++i) {
        MultiplyMatrices(sums[i][j], a[i], b.word[0], b.word[1]);
        MultiplyMatrices(sums[i][j + 1], a[i], b.word[2], b.word[3]);
      }
    }
  }

  // The pixel of the result that a row of the product stands for, or -1.
  OCTAVO_DEVICE int ResultPixel(int row) const {
    if (row >= p.rows) return -1;
    if (std::is_integral_v<Sum> || p.y.phases * p.x.phases == 1) return row;
    const Pixel at = p.find(row);
    const int y = at.y * p.y.phases + ThisBlock().y, x = at.x * p.x.phases + ThisBlock().z;
    return y < p.y.result && x < p.x.result ? (at.image * p.y.result + y) * p.x.result + x : -1;
  }

  OCTAVO_DEVICE void Write(const Sums& sums, int first_row, int first_column) const {
    const int lane = ThisThread() % kWarp;
    int pixels[2 * kDown];
    OCTAVO_UNROLL
    for (int r = 0; r < 2 * kDown; ++r) pixels[r] = ResultPixel(first_row + 8 * r + lane / 4);
    OCTAVO_UNROLL
    for (int j = 0; j < kAcross; j += 4) {
      const int channel = first_column + 8 * j + lane % 4 * kVectorChannels;
      typename Epilogue::Writer writer = {epilogue, channel < p.columns ? channel : 0};
      decltype(writer.Fetch(0)) fetched[2 * kDown];
      OCTAVO_UNROLL
      for (int r = 0; r < 2 * kDown; ++r) fetched[r] = writer.Fetch(Max(pixels[r], 0));
      OCTAVO_UNROLL
      for (int r = 0; r < 2 * kDown; ++r) {
        Channels<Sum> own;
        OCTAVO_UNROLL
        for (int i = 0; i < kVectorChannels; ++i)
          own[i] = sums[r / 2][j + i / 2][r % 2 * 2 + i % 2];
        if (pixels[r] >= 0 && channel < p.columns) writer.Write(pixels[r], own, fetched[r]);
      }
      writer.Finish();
    }
  }

  Product p;
  Epilogue epilogue;
  Divisor column_tiles;
};

template <class Sum, int kRows, int kColumns, class Epilogue>
void LaunchTiles(CudaQueue& queue, const Product& p, const Epilogue& epilogue) {
  using Kernel = ConvKernel<Sum, Epilogue, kRows, kColumns>;
  const int64_t across = CeilDivide(p.columns, kColumns);
  const auto stages = static_cast<int>(Min<int64_t>(kStages, CeilDivide(p.filter_bytes, kDepth)));
  Launch(queue, {static_cast<int>(CeilDivide(p.rows, kRows) * across), p.y.phases, p.x.phases},
         stages * Kernel::kStageBytes, Kernel{p, epilogue, Divisor(across)});
}

// Wide tiles do most for each byte that they load, which pays where the products are deep and many.
// Narrow ones keep more blocks in flight, for layers that wait for memory.
template <class Sum, class Epilogue>
void Convolve(CudaQueue& queue, const Product& p, const Epilogue& epilogue) {
  constexpr int kDeepBytes = 512, kManySums = 64 * 128 * 128;
  const auto fills = [&](int columns) { return 5 * p.columns > 4 * RoundUp(p.columns, columns); };
  const bool many = int64_t{p.rows} * p.columns >= kManySums;
  if (fills(128) && many && p.filter_bytes >= kDeepBytes)
    return LaunchTiles<Sum, 128, 128>(queue, p, epilogue);
  if (fills(64) && (many || p.filter_bytes >= 8 * kDeepBytes))
    return LaunchTiles<Sum, 128, 64>(queue, p, epilogue);
  LaunchTiles<Sum, 128, 32>(queue, p, epilogue);
}

Product ForwardProduct(const Call& call) {
  const Window w = ConvShapeOf(ConvPass::kAccumulators, call.spec).window;
  return {call, w, ProductAxis::Forward(w.y), ProductAxis::Forward(w.x), call.In<QuantParams>(2)};
}

}  // namespace

void ConvAccumulators(CudaQueue& queue, const Call& call) {
  Convolve<int32_t>(queue, ForwardProduct(call), StoreAccumulators(call));
}

void ConvRequantize(CudaQueue& queue, const Call& call) {
  Convolve<int32_t>(queue, ForwardProduct(call), StoreRequantized(call));
}

void ConvInputGradient(CudaQueue& queue, const Call& call) {
  const Window w = ConvShapeOf(ConvPass::kInputGradient, call.spec).window;
  Convolve<float>(queue, {call, w, ProductAxis::Backward(w.y), ProductAxis::Backward(w.x), nullptr},
                  StoreGradient<BFloat16>(call));
}

}  // namespace octavo::gpu
