// The GPU's launcher for the patterns of portable/launch.h.
#pragma once

#include "kernels/cuda/launch_table.h"
#include "kernels/cuda/patterns.h"

namespace octavo::gpu {

// Runs the blocks of `work` or, if there is a table, those of each of its entries.
template <class Work>
struct PatternKernel {
  static constexpr int kThreads = kThreadsInBlock, kResidentBlocks = 3;

  OCTAVO_DEVICE void operator()() const {
    const int block = ThisBlock().x;
    int entry = 0;
    for (int last = table.count - 1; entry < last;) {
      const int middle = (entry + last) / 2;
      if (block < table.end_blocks[middle]) {
        last = middle;
      } else {
        entry = middle + 1;
      }
    }
    const Work own = table.count == 0 ? work : static_cast<const Work*>(table.works)[entry];
    own(entry == 0 ? block : block - table.end_blocks[entry - 1]);
  }

  Work work;
  LaunchTable::Entries table;
};

class BlockLauncher {
 public:
  // With a table, launches are added to that and not started.
  explicit BlockLauncher(CudaQueue& queue, LaunchTable* table = nullptr)
      : queue_(queue), table_(table) {}

  template <class F>
  void Once(F f) {
    Map(1, 1, WithoutPlace<F>{f});
  }

  template <class F>
  void Map(int64_t rows, int64_t columns, F f) {
    constexpr int64_t kElementsForEachTurn = 1 << 18, kMostTurns = 8;
    const int64_t count = rows * columns;
    // The calls that share a launch fill the card between them.
    const int64_t turns = table_ != nullptr
                              ? kMostTurns
                              : Clamp<int64_t>(count / kElementsForEachTurn, 1, kMostTurns);
    Run(CeilDivide(count, turns * kThreadsInBlock),
        MapBlock<F>{count, columns, Divisor(Clamp<int64_t>(columns, 1, INT32_MAX)),
                    static_cast<int>(turns), f});
  }

  template <class R, class Value, class Finish>
  void ReduceRows(int64_t rows, int64_t columns, R /*reducer*/, Value value, Finish finish) {
    constexpr int64_t kValuesForEachThread = 8;
    const auto width = static_cast<int>(
        std::bit_ceil(Clamp<uint64_t>(columns / kValuesForEachThread, 1, kThreadsInBlock)));
    Run(CeilDivide(rows, kThreadsInBlock / width),
        ReduceRowsBlock<R, Value, Finish>{rows, columns, width, value, finish});
  }

  template <class R, class Value, class Finish>
  void ReduceColumns(int64_t rows, int64_t columns, R reducer, Value value, Finish finish) {
    using Total = Pair<typename R::Number>;
    const ColumnSplit split(rows, columns);
    Total* partials = split.parts > 1 ? queue_.Scratch<Total>(split.parts * columns) : nullptr;
    Run(int64_t{split.tiles} * split.parts,
        ReduceColumnsBlock<R, Value, Finish>{rows, columns, split, partials, value, finish});
    ReduceRows(split.parts > 1 ? columns : 0, split.parts, reducer,
               PartialTotal<Total>{partials, columns}, finish);
  }

  template <class R, class Value, class Finish>
  void ReduceWindows(Window w, int64_t channels, R /*reducer*/, Value value, Finish finish) {
    Map(w.output_pixels(), channels, MergeWindow<false, R, Value, Finish>{w, value, finish});
  }

  template <class R, class Value, class Finish>
  void ReduceWindowsOver(Window w, int64_t channels, R /*reducer*/, Value value, Finish finish) {
    Map(w.input_pixels(), channels, MergeWindow<true, R, Value, Finish>{w, value, finish});
  }

  void Accumulate(int64_t count, const float* x, float limit, const float* shift, int64_t* sums,
                  int64_t* faults) {
    Map(1, count, AddToFixedPoint{x, limit, shift, sums, faults});
  }

 private:
  template <class Work>
  void Run(int64_t blocks, const Work& work) {
    const auto start = [work](CudaQueue& queue, int count, LaunchTable::Entries table) {
      Launch(queue, {count}, Work::kSharedBytes, PatternKernel<Work>{work, table});
    };
    if (table_ != nullptr) {
      table_->Add(static_cast<int>(blocks), {reinterpret_cast<const char*>(&work), sizeof work},
                  start);
    } else if (blocks > 0) {
      start(queue_, static_cast<int>(blocks), {});
    }
  }

  CudaQueue& queue_;
  LaunchTable* table_;
};

}  // namespace octavo::gpu
