// The launch patterns of portable/launch.h as grids of threads that never wait for one another.
// Totals are merged in further grids, in an order that follows from the sizes alone.
#pragma once

#include "kernels/cuda/queue.h"
#include "kernels/portable/launch.h"
#include "kernels/portable/window.h"

namespace octavo {
namespace threads {

// Each of these is the work of thread (r, c) of a grid. Neighbouring threads differ in c.

template <class F>
struct Once {
  F f;
  OCTAVO_PORTABLE void operator()(int64_t /*r*/, int64_t /*c*/) const { f(); }
};

// Merges value(i, c) over the r-th run of `run` rows, and gives the total to put(r, c, total).
template <class R, class Value, class Put>
struct MergeRun {
  int64_t rows, run;
  Value value;
  Put put;
  OCTAVO_PORTABLE void operator()(int64_t r, int64_t c) const {
    auto total = R::Identity();
    for (int64_t i = r * run, end = Min(rows, i + run); i < end; ++i)
      total = R::Merge(total, value(i, c));
    put(r, c, total);
  }
};

// Merges every `strands`-th value of row r from the c-th on.
template <class R, class Value, class Put>
struct MergeStrand {
  int64_t columns, strands;
  Value value;
  Put put;
  OCTAVO_PORTABLE void operator()(int64_t r, int64_t c) const {
    auto total = R::Identity();
    for (int64_t i = c; i < columns; i += strands) total = R::Merge(total, value(r, i));
    put(c, r, total);
  }
};

// Partial totals, [parts, width], as a `value` and as a `put`.
template <class T>
struct Partials {
  Pair<T>* totals;
  int64_t width;
  OCTAVO_PORTABLE Pair<T> operator()(int64_t part, int64_t i) const {
    return totals[part * width + i];
  }
  OCTAVO_PORTABLE void operator()(int64_t part, int64_t i, Pair<T> total) const {
    totals[part * width + i] = total;
  }
};

template <class Finish>
struct Finishing {
  Finish finish;
  template <class T>
  OCTAVO_PORTABLE void operator()(int64_t /*part*/, int64_t i, Pair<T> total) const {
    finish(i, total);
  }
};

template <bool kOver, class R, class Value, class Finish>
struct MergeWindow {
  Window window;
  Value value;
  Finish finish;
  OCTAVO_PORTABLE void operator()(int64_t pixel, int64_t c) const {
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
};

template <class Device>
struct Accumulate {
  const float* x;
  float limit;
  int64_t *sums, *faults;
  OCTAVO_PORTABLE void operator()(int64_t /*r*/, int64_t i) const {
    if (fabsf(x[i]) < limit) {
      Device::AtomicAdd(sums + i, ToFixedPoint(x[i]));
    } else {
      Device::AtomicAdd(faults, 1);
    }
  }
};

}  // namespace threads

// `Device` has Run(queue, rows, columns, work), which starts a grid, and AtomicAdd for integers.
template <class Device>
class GridLauncher {
 public:
  explicit GridLauncher(CudaQueue& queue) : queue_(queue) {}

  template <class F>
  void Once(F f) {
    Map(1, 1, threads::Once<F>{f});
  }

  template <class F>
  void Map(int64_t rows, int64_t columns, F f) {
    if (queue_.ok() && rows * columns > 0) Device::Run(queue_, rows, columns, f);
  }

  template <class R, class Value, class Finish>
  void ReduceColumns(int64_t rows, int64_t columns, R /*reducer*/, Value value, Finish finish) {
    const int64_t run = Max(kShortestRun, RoundUp(CeilDivide(rows, kFanIn * kFanIn), 8));
    const int64_t parts = CeilDivide(rows, run);
    const auto partials = NewPartials<R>(parts, columns);
    Map(parts, columns, threads::MergeRun<R, Value, PartialsOf<R>>{rows, run, value, partials});
    MergePartials<R>(parts, partials, finish);
  }

  template <class R, class Value, class Finish>
  void ReduceRows(int64_t rows, int64_t columns, R /*reducer*/, Value value, Finish finish) {
    const int64_t strands = Min(
        columns, rows >= kFanIn ? kFanIn : Clamp(columns / kShortestRun, kFanIn, kFanIn * kFanIn));
    const auto partials = NewPartials<R>(strands, rows);
    Map(rows, strands,
        threads::MergeStrand<R, Value, PartialsOf<R>>{columns, strands, value, partials});
    MergePartials<R>(strands, partials, finish);
  }

  template <class R, class Value, class Finish>
  void ReduceWindows(Window w, int64_t channels, R /*reducer*/, Value value, Finish finish) {
    Map(w.output_pixels(), channels,
        threads::MergeWindow<false, R, Value, Finish>{w, value, finish});
  }

  template <class R, class Value, class Finish>
  void ReduceWindowsOver(Window w, int64_t channels, R /*reducer*/, Value value, Finish finish) {
    Map(w.input_pixels(), channels, threads::MergeWindow<true, R, Value, Finish>{w, value, finish});
  }

  void Accumulate(int64_t count, const float* x, float limit, int64_t* sums, int64_t* faults) {
    Map(1, count, threads::Accumulate<Device>{x, limit, sums, faults});
  }

 private:
  static constexpr int64_t kShortestRun = 16, kFanIn = 64;

  template <class R>
  using PartialsOf = threads::Partials<typename R::Number>;

  template <class R>
  PartialsOf<R> NewPartials(int64_t parts, int64_t width) {
    return {queue_.Scratch<Pair<typename R::Number>>(parts * width), width};
  }

  template <class R, class Finish>
  void MergePartials(int64_t parts, PartialsOf<R> partials, Finish finish) {
    for (; parts > kFanIn; parts = CeilDivide(parts, kFanIn)) {
      const auto fewer = NewPartials<R>(CeilDivide(parts, kFanIn), partials.width);
      Map(CeilDivide(parts, kFanIn), partials.width,
          threads::MergeRun<R, PartialsOf<R>, PartialsOf<R>>{parts, kFanIn, partials, fewer});
      partials = fewer;
    }
    Map(1, partials.width,
        threads::MergeRun<R, PartialsOf<R>, threads::Finishing<Finish>>{
            parts, parts, partials, {finish}});
  }

  CudaQueue& queue_;
};

}  // namespace octavo
