// Samples of rows that follow one another.
#pragma once

#include "data/dataset.h"

namespace octavo {

// `index` is that of `rows`. No window crosses the start of a recording, or holds a broken row.
absl::StatusOr<DatasetPtr> InWindows(DatasetPtr rows, const pb::Index& index,
                                     const pb::Source::Csv::Window& window,
                                     const DataContext& context);

inline constexpr uint64_t kBrokenRow = 0;  // Its identity.

}  // namespace octavo
