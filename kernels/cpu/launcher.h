// The launch patterns of portable/launch.h as vectorized loops.
#pragma once

#include <xmmintrin.h>

#include <algorithm>
#include <mutex>

#include "base/thread_pool.h"
#include "kernels/cpu/cpu_queue.h"
#include "kernels/cpu/isa.h"
#include "kernels/portable/launch.h"
#include "kernels/portable/window.h"

#ifdef __clang__
#define OCTAVO_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define OCTAVO_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace octavo {

class CpuLauncher {
 public:
  // With a `pool`, large launches are shared out in ways that cannot change a bit.
  CpuLauncher(const CpuFeatures& cpu, ThreadPool* pool) : cpu_(cpu), pool_(pool) {}

  template <class F>
  void Once(F f) {
    f();
  }

  template <class F>
  void Map(int64_t rows, int64_t columns, F f) {
    const bool by_rows = rows > 1;
    Share(by_rows ? rows : columns, rows * columns, [=](int64_t begin, int64_t end) {
      const int64_t first = by_rows ? 0 : begin, last = by_rows ? columns : end;
      for (int64_t r = by_rows ? begin : 0; r < (by_rows ? end : rows); ++r) {
        OCTAVO_INDEPENDENT
        for (int64_t c = first; c < last; ++c) f(r, c);
      }
    });
  }

  template <class R, class Value, class Finish>
  void ReduceColumns(int64_t rows, int64_t columns, R /*reducer*/, Value value, Finish finish) {
    Share(CeilDivide(columns, kBlock), rows * columns, [=](int64_t begin, int64_t end) {
      for (int64_t block = begin; block < end; ++block) {
        const int64_t first = block * kBlock, n = Min(kBlock, columns - first);
        Totals<R> all(n);
        // Summing in chunks keeps the rounding error of long columns small.
        for (int64_t start = 0; start < rows; start += kRowsSummedAtOnce) {
          Totals<R> chunk(n);
          for (int64_t r = start; r < Min(rows, start + kRowsSummedAtOnce); ++r) {
            chunk.Merge(n, [&](int64_t i) { return value(r, first + i); });
          }
          all.Merge(n, [&](int64_t i) { return chunk[i]; });
        }
        for (int64_t i = 0; i < n; ++i) finish(first + i, all[i]);
      }
    });
  }

  template <class R, class Value, class Finish>
  void ReduceRows(int64_t rows, int64_t columns, R /*reducer*/, Value value, Finish finish) {
    Share(rows, rows * columns, [=](int64_t begin, int64_t end) {
      const int64_t n = Min(kStrands, columns);
      for (int64_t r = begin; r < end; ++r) {
        Totals<R> strands(kIsExact<R> ? kStrands : n);
        for (int64_t first = 0; first < columns; first += n) {
          strands.Merge(Min(n, columns - first), [&](int64_t i) { return value(r, first + i); });
        }
        auto total = R::Identity();
        if constexpr (kIsExact<R>) {
#pragma GCC unroll 6
          for (int64_t half = kStrands / 2; half > 0; half /= 2)
            strands.Merge(half, [&](int64_t i) { return strands[half + i]; });
          total = strands[0];
        } else {
          for (int64_t i = 0; i < n; ++i) total = R::Merge(total, strands[i]);
        }
        finish(r, total);
      }
    });
  }

  template <class R, class Value, class Finish>
  void ReduceWindows(Window w, int64_t channels, R /*reducer*/, Value value, Finish finish) {
    ReduceTaps<R>(w.batch, w.y.out, w.x.out, channels, value, finish,
                  [w](Pixel pixel, auto visit) { w.ForEachUnder(pixel, visit); });
  }

  template <class R, class Value, class Finish>
  void ReduceWindowsOver(Window w, int64_t channels, R /*reducer*/, Value value, Finish finish) {
    ReduceTaps<R>(w.batch, w.y.in, w.x.in, channels, value, finish,
                  [w](Pixel pixel, auto visit) { w.ForEachOver(pixel, visit); });
  }

  void Accumulate(int64_t count, const float* x, float limit, const float* shift, int64_t* sums,
                  int64_t* faults) {
    const float gain = GainOfShift(shift);
    constexpr int64_t kChunk = 4096;
    for (int64_t first = 0; first < count; first += kChunk) {
      int faulty = 0;
      {
        const std::lock_guard lock(LockOfSums(sums + first));
        Vectorized(first, Min(count, first + kChunk), [=, &faulty](int64_t begin, int64_t end) {
          int any = 0;
          OCTAVO_INDEPENDENT
          for (int64_t i = begin; i < end; ++i) {
            const bool fits = fabsf(x[i]) < limit;
            any |= fits ? 0 : 1;
            sums[i] += ToFixedPoint(fits ? x[i] * gain : 0.0F);
          }
          faulty = any;
        });
      }
      if (faulty != 0) ++std::atomic_ref(*faults);
    }
  }

 private:
  static constexpr int64_t kBlock = 256;   // Columns reduced side by side.
  static constexpr int64_t kStrands = 64;  // Partial totals along a row.
  static constexpr int64_t kWorthSharing = 1 << 15;

  // Whether the order of merging changes nothing, so that a row's strands can be folded in halves.
  template <class R>
  static constexpr bool kIsExact =
      std::is_same_v<R, MinMax<typename R::Number>> || std::is_same_v<R, Sum<int32_t>>;

  // Up to kBlock running totals, laid out so that they vectorize.
  template <class R>
  class Totals {
   public:
    explicit Totals(int64_t n) {
      for (int64_t i = 0; i < n; ++i) Set(i, R::Identity());
    }
    Pair<typename R::Number> operator[](int64_t i) const {
      if constexpr (kSingle) return {first_[i]};
      return {first_[i], second_[i]};
    }
    template <class F>
    void Merge(int64_t n, F value) {
      OCTAVO_INDEPENDENT
      for (int64_t i = 0; i < n; ++i) Set(i, R::Merge((*this)[i], value(i)));
    }

   private:
    static constexpr bool kSingle = std::is_same_v<R, Sum<typename R::Number>>;
    void Set(int64_t i, Pair<typename R::Number> total) {
      first_[i] = total.first;
      if constexpr (!kSingle) second_[i] = total.second;
    }
    alignas(64) typename R::Number first_[kBlock], second_[kBlock];
  };

  template <class R, class Value, class Finish, class ForEachTap>
  void ReduceTaps(int images, int height, int width, int64_t channels, Value value, Finish finish,
                  ForEachTap for_each_tap) {
    Vectorized(0, int64_t{images} * height, [=](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        Pixel pixel = {static_cast<int>(line / height), static_cast<int>(line % height), 0};
        for (; pixel.x < width; ++pixel.x) {
          for (int64_t first = 0; first < channels; first += kBlock) {
            const int64_t n = Min(kBlock, channels - first);
            Totals<R> totals(n);
            for_each_tap(pixel, [&](int64_t other, int tap) {
              totals.Merge(n, [&](int64_t i) { return value(other, first + i, tap); });
            });
            OCTAVO_INDEPENDENT
            for (int64_t i = 0; i < n; ++i) finish(line * width + pixel.x, first + i, totals[i]);
          }
        }
      }
    });
  }

  // Runs loops(begin, end) over parts that make up [0, count).
  template <class Loops>
  void Share(int64_t count, int64_t work, Loops loops) {
    const int parts =
        pool_ == nullptr
            ? 1
            : static_cast<int>(std::min<int64_t>({pool_->size(), count, 1 + work / kWorthSharing}));
    if (parts <= 1) return Vectorized(0, count, loops);
    pool_->Run(parts,
               [&](int i) { Vectorized(count * i / parts, count * (i + 1) / parts, loops); });
  }

  // Each of these compiles `loops` anew for an instruction set. The local copy lets the compiler
  // see that stores do not change what `loops` has captured.
  template <class Loops>
  [[gnu::flatten, gnu::noinline]] static void Plain(int64_t begin, int64_t end,
                                                    const Loops& loops) {
    const Loops local = loops;
    local(begin, end);
  }
  template <class Loops>
  [[gnu::flatten, gnu::target("avx2")]] static void Avx2(int64_t begin, int64_t end,
                                                         const Loops& loops) {
    const Loops local = loops;
    local(begin, end);
  }
  template <class Loops>
  [[gnu::flatten, gnu::target("avx512f,avx512bw,avx512dq,avx512vl")]] static void Avx512(
      int64_t begin, int64_t end, const Loops& loops) {
    const Loops local = loops;
    local(begin, end);
  }

  template <class Loops>
  void Vectorized(int64_t begin, int64_t end, const Loops& loops) const {
    // Subnormal numbers are very slow on some CPUs, and the moments of dead units decay into them.
    constexpr unsigned kFlushToZero = 0x8040;
    const unsigned before = _mm_getcsr();
    _mm_setcsr(before | kFlushToZero);
    (cpu_.avx512 ? Avx512<Loops> : cpu_.avx2 ? Avx2<Loops> : Plain<Loops>)(begin, end, loops);
    _mm_setcsr(before);
  }

  CpuFeatures cpu_;
  ThreadPool* pool_;
};

// Null if there is no portable kernel for `spec`.
KernelTable<CpuLauncher>::Function FindPortableKernel(const KernelSpec& spec);

}  // namespace octavo
