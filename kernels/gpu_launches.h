// How the launch patterns of portable/launch.h become a GPU's launches. The backend and the
// planner's count both follow this.
#pragma once

#include <bit>
#include <vector>

#include "kernels/call.h"
#include "kernels/portable/numbers.h"

namespace octavo {

inline constexpr int kThreadsInBlock = 256;

// A block of ReduceColumns takes `width` columns of one of `parts` parts of the rows. With several
// parts, a second launch merges their totals.
struct ColumnSplit {
  static constexpr int kRun = 8;  // Rows that one thread visits in order.

  ColumnSplit(int64_t rows, int64_t columns)
      : width(static_cast<int>(std::bit_ceil(Clamp<uint64_t>(columns, 1, 32)))),
        tiles(static_cast<int>(CeilDivide(columns, width))) {
    constexpr int64_t kMostBlocks = 1024, kLeastRuns = 2;
    const int64_t runs = CeilDivide(rows, int64_t{kRun} * (kThreadsInBlock / width));
    parts = static_cast<int>(Max<int64_t>(1, Min(runs / kLeastRuns, kMostBlocks / Max(1, tiles))));
  }

  int width, tiles, parts;
};

// The calls that `spec` stands for: itself, unless it has members.
inline std::vector<KernelSpec> MembersOf(const KernelSpec& spec) {
  const size_t count = spec.attributes.As<SharedLaunchAttrs>().members;
  std::vector<KernelSpec> members(count, {.name = spec.name, .attributes = spec.attributes});
  for (size_t i = 0; i < spec.inputs.size(); ++i)
    members[i * count / spec.inputs.size()].inputs.push_back(spec.inputs[i]);
  for (size_t i = 0; i < spec.outputs.size(); ++i)
    members[i * count / spec.outputs.size()].outputs.push_back(spec.outputs[i]);
  return members;
}

}  // namespace octavo
