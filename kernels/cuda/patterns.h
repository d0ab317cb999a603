// The launch patterns of portable/launch.h, each as the work of one block of kThreadsInBlock
// threads. Totals are merged in an order that follows from the sizes alone.
#pragma once

#include "kernels/cuda/divisor.h"
#include "kernels/gpu_launches.h"
#include "kernels/portable/launch.h"
#include "kernels/portable/window.h"

namespace octavo::gpu {

// Calls f(row, column) for `turns` elements in each thread. Neighbouring threads get neighbours.
template <class F>
struct MapBlock {
  static constexpr int kSharedBytes = 0;

  OCTAVO_DEVICE void operator()(int block) const {
    int64_t i = int64_t{block} * turns * kThreadsInBlock + ThisThread();
    for (int turn = 0; turn < turns && i < count; ++turn, i += kThreadsInBlock) {
      const int64_t row =
          count <= INT32_MAX ? row_length.Divide(static_cast<int>(i)).quotient : i / columns;
      f(row, i - row * columns);
    }
  }

  int64_t count, columns;
  Divisor row_length;
  int turns;
  F f;
};

// `width` threads, a power of two, share each row: they merge by shuffles within a warp, and
// through shared memory beyond it.
template <class R, class Value, class Finish>
struct ReduceRowsBlock {
  using Total = Pair<typename R::Number>;
  static constexpr int kSharedBytes = kThreadsInBlock / kWarp * sizeof(Total);

  OCTAVO_DEVICE void operator()(int block) const {
    const int64_t row = int64_t{block} * (kThreadsInBlock / width) + ThisThread() / width;
    const int place = ThisThread() % width;
    Total total = R::Identity();
    for (int64_t c = place; row < rows && c < columns; c += width)
      total = R::Merge(total, value(row, c));
    for (int mask = 1; mask < Min(width, kWarp); mask *= 2)
      total = R::Merge(total, {ShuffleXor(total.first, mask), ShuffleXor(total.second, mask)});
    if (width > kWarp) {
      Total* of_warp = reinterpret_cast<Total*>(SharedMemory()) + ThisThread() / kWarp;
      if (ThisThread() % kWarp == 0) *of_warp = total;
      SyncBlock();
      for (int i = 1; place == 0 && i < width / kWarp; ++i) total = R::Merge(total, of_warp[i]);
    }
    if (place == 0 && row < rows) finish(row, total);
  }

  int64_t rows, columns;
  int width;
  Value value;
  Finish finish;
};

// Gives the totals of a ColumnSplit to `finish`, or to partials[part, column] if it has parts.
template <class R, class Value, class Finish>
struct ReduceColumnsBlock {
  using Total = Pair<typename R::Number>;
  static constexpr int kSharedBytes = kThreadsInBlock * sizeof(Total);

  OCTAVO_DEVICE void operator()(int block) const {
    constexpr int kRun = ColumnSplit::kRun;
    const int part = block / split.tiles, runs = kThreadsInBlock / split.width;
    const int64_t c = int64_t{block % split.tiles} * split.width + ThisThread() % split.width;
    Total total = R::Identity();
    for (int64_t first = (int64_t{part} * runs + ThisThread() / split.width) * kRun;
         c < columns && first < rows; first += int64_t{split.parts} * runs * kRun) {
      for (int64_t r = first; r < Min(rows, first + kRun); ++r)
        total = R::Merge(total, value(r, c));
    }
    Total* of_thread = reinterpret_cast<Total*>(SharedMemory()) + ThisThread();
    *of_thread = total;
    SyncBlock();
    if (ThisThread() >= split.width || c >= columns) return;
    for (int i = split.width; i < kThreadsInBlock; i += split.width)
      total = R::Merge(total, of_thread[i]);
    if (split.parts == 1) return finish(c, total);
    partials[part * columns + c] = total;
  }

  int64_t rows, columns;
  ColumnSplit split;
  Total* partials;
  Value value;
  Finish finish;
};

// The rest are what those call.

// The partial totals of ReduceColumnsBlock, a column to a row.
template <class Total>
struct PartialTotal {
  OCTAVO_DEVICE Total operator()(int64_t column, int64_t part) const {
    return partials[part * columns + column];
  }
  const Total* partials;
  int64_t columns;
};

template <class F>
struct WithoutPlace {
  OCTAVO_DEVICE void operator()(int64_t /*row*/, int64_t /*column*/) const { f(); }
  F f;
};

template <bool kOver, class R, class Value, class Finish>
struct MergeWindow {
  OCTAVO_DEVICE void operator()(int64_t pixel, int64_t c) const {
    auto total = R::Identity();
    const auto visit = [&](int64_t other, int tap) {
      total = R::Merge(total, value(other, c, tap));
    };
    if constexpr (kOver) {
      window.ForEachOver(window.InputPixel(pixel), visit);
    } else {
      window.ForEachUnder(window.OutputPixel(pixel), visit);
    }
    finish(pixel, c, total);
  }
  Window window;
  Value value;
  Finish finish;
};

struct AddToFixedPoint {
  OCTAVO_DEVICE void operator()(int64_t /*row*/, int64_t i) const {
    if (fabsf(x[i]) < limit) return AtomicAdd(sums + i, ToFixedPoint(x[i] * GainOfShift(shift)));
    AtomicAdd(faults, 1);
  }
  const float* x;
  float limit;
  const float* shift;
  int64_t *sums, *faults;
};

}  // namespace octavo::gpu
