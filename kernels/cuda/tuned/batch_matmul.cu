// Batched matrix products on tensor cores, in bf16. That holds the steps of an 8-bit value exactly,
// and each byte of a 16-bit one, so integer products are exact too.
#include "kernels/cuda/intrinsics.h"
#include "kernels/cuda/tuned/tuned.h"
#include "kernels/portable/products.h"

namespace octavo::gpu {
namespace {

using portable::ProductShape;

// A block of four warps makes a tile of one batch's result, a quarter each.
template <class T, class Result>
struct BatchMatmulKernel {
  static constexpr int kThreads = 4 * kWarp, kResidentBlocks = 2;
  static constexpr int kTile = 64, kQuarter = 32, kDepth = 32;
  // With this padding, the lines that a warp reads together lie in different banks.
  static constexpr int kLine = kDepth + 8;
  static constexpr bool kIsReal = std::is_same_v<T, BFloat16>;
  static constexpr int kParts = std::is_same_v<T, int16_t> ? 2 : 1;
  static constexpr int kSharedBytes = 2 * kParts * kTile * kLine * sizeof(BFloat16);
  using Total = std::conditional_t<kIsReal, float, Result>;
  template <class Number>
  using Fragments = Number[2][4][4];

  // One batch of a factor, as lines along the depth.
  struct Factor {
    const T* values;
    int64_t lines;
    bool depth_is_inner;
    int32_t zero;
  };

  OCTAVO_DEVICE void operator()() const {
    const int64_t across = CeilDivide(s.columns, kTile), tiles = across * CeilDivide(s.rows, kTile);
    const int64_t batch = ThisBlock().x / tiles, tile = ThisBlock().x % tiles;
    const int64_t row = tile / across * kTile, column = tile % across * kTile;
    const Factor first = {a + s.InFirst(batch, 0, 0), s.rows, !s.attrs.transposes_first,
                          portable::ZeroPointOf<T>(of_a)},
                 second = {b + s.InSecond(batch, 0, 0), s.columns, s.attrs.transposes_second,
                           portable::ZeroPointOf<T>(of_b)};
    auto* staged_a = reinterpret_cast<BFloat16*>(SharedMemory());
    BFloat16* staged_b = staged_a + kParts * kTile * kLine;
    Fragments<Total> totals = {};
    for (int64_t k = 0; k < s.depth; k += kDepth) {
      Stage(first, row, k, staged_a);
      Stage(second, column, k, staged_b);
      SyncBlock();
      if constexpr (kIsReal) {
        Multiply(staged_a, staged_b, totals);
      } else {
        AddIntegers(staged_a, staged_b, totals);
      }
      SyncBlock();
    }
    Write(totals, batch, row + WarpRow(), column + WarpColumn());
  }

  OCTAVO_DEVICE static int WarpRow() { return ThisThread() / kWarp / 2 * kQuarter; }
  OCTAVO_DEVICE static int WarpColumn() { return ThisThread() / kWarp % 2 * kQuarter; }

  // Neighbouring threads read neighbouring values, whichever way the factor is stored.
  OCTAVO_DEVICE void Stage(Factor factor, int64_t first_line, int64_t first_k, BFloat16* to) const {
    for (int i = ThisThread(); i < kTile * kDepth; i += kThreads) {
      const int line = factor.depth_is_inner ? i / kDepth : i % kTile,
                k = factor.depth_is_inner ? i % kDepth : i / kTile;
      const bool is_inside = first_line + line < factor.lines && first_k + k < s.depth;
      const int64_t at = factor.depth_is_inner ? (first_line + line) * s.depth + first_k + k
                                               : (first_k + k) * factor.lines + first_line + line;
      if constexpr (kIsReal) {
        to[line * kLine + k] = is_inside ? factor.values[at] : BFloat16{};
      } else {
        const int32_t steps = is_inside ? factor.values[at] - factor.zero : 0;
        to[line * kLine + k] = Narrow<BFloat16>(Widen(kParts == 1 ? steps : steps & 0xFF));
        if (kParts == 2) to[(kTile + line) * kLine + k] = Narrow<BFloat16>(Widen(steps >> 8));
      }
    }
  }

  OCTAVO_DEVICE static void Multiply(const BFloat16* staged_a, const BFloat16* staged_b,
                                     Fragments<float>& sums) {
    const int group = ThisThread() % kWarp / 4, pair = ThisThread() % 4 * 2;
    const auto word = [&](const BFloat16* staged, int line, int k) {
      return *reinterpret_cast<const uint32_t*>(staged + (line + group) * kLine + k + pair);
    };
    OCTAVO_UNROLL
    for (int k = 0; k < kDepth; k += 16) {
      OCTAVO_UNROLL
      for (int i = 0; i < 2; ++i) {
        const int row = WarpRow() + 16 * i;
        const Words<4> rows = {word(staged_a, row, k), word(staged_a, row + 8, k),
                               word(staged_a, row, k + 8), word(staged_a, row + 8, k + 8)};
        OCTAVO_UNROLL
        for (int j = 0; j < 4; ++j) {
          const int column = WarpColumn() + 8 * j;
          MultiplyMatrices(sums[i][j], rows, word(staged_b, column, k),
                           word(staged_b, column, k + 8));
        }
      }
    }
  }

  // The float32 sums of one tile's depth stay far under 2^24.
  OCTAVO_DEVICE static void AddIntegers(const BFloat16* staged_a, const BFloat16* staged_b,
                                        Fragments<Total>& totals) {
    for (int parts = 0; parts < kParts * kParts; ++parts) {
      const int of_first = parts / kParts, of_second = parts % kParts;
      Fragments<float> sums = {};
      Multiply(staged_a + of_first * kTile * kLine, staged_b + of_second * kTile * kLine, sums);
      OCTAVO_UNROLL
      for (int i = 0; i < 32; ++i)
        totals[i / 16][i / 4 % 4][i % 4] +=
            static_cast<Total>(static_cast<int32_t>(sums[i / 16][i / 4 % 4][i % 4])) *
            (1 << 8 * (of_first + of_second));
    }
  }

  OCTAVO_DEVICE void Write(const Fragments<Total>& totals, int64_t batch, int64_t first_row,
                           int64_t first_column) const {
    const int group = ThisThread() % kWarp / 4, pair = ThisThread() % 4 * 2;
    OCTAVO_UNROLL
    for (int i = 0; i < 32; ++i) {
      const int64_t row = first_row + i / 16 * 16 + i % 4 / 2 * 8 + group,
                    column = first_column + i / 4 % 4 * 8 + pair + i % 2;
      if (row >= s.rows || column >= s.columns) continue;
      Result& result = y[(batch * s.rows + row) * s.columns + column];
      if constexpr (kIsReal) {
        result = Narrow<BFloat16>(totals[i / 16][i / 4 % 4][i % 4]);
      } else {
        result = totals[i / 16][i / 4 % 4][i % 4];
      }
    }
  }

  const T *a, *b;
  const QuantParams *of_a, *of_b;
  Result* y;
  ProductShape s;
};

template <class T, class Result>
void LaunchProducts(CudaQueue& queue, const Call& call) {
  using Kernel = BatchMatmulKernel<T, Result>;
  const ProductShape s(call.spec);
  const int64_t tiles = CeilDivide(s.rows, Kernel::kTile) * CeilDivide(s.columns, Kernel::kTile);
  Launch(queue, {static_cast<int>(s.batches * tiles)}, Kernel::kSharedBytes,
         Kernel{call.In<T>(0), call.In<T>(1), Kernel::kIsReal ? nullptr : call.In<QuantParams>(2),
                Kernel::kIsReal ? nullptr : call.In<QuantParams>(3), call.Out<Result>(0), s});
}

}  // namespace

void BatchMatmul(CudaQueue& queue, const Call& call) {
  const DType dtype = call.input(0).dtype;
  if (dtype == DType::kBFloat16) return LaunchProducts<BFloat16, BFloat16>(queue, call);
  if (dtype == DType::kInt16) return LaunchProducts<int16_t, int64_t>(queue, call);
  LaunchProducts<uint8_t, int32_t>(queue, call);
}

}  // namespace octavo::gpu
