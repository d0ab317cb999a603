// Looking through the files of a data set.
#pragma once

#include <functional>
#include <vector>

#include "base/files.h"

namespace octavo {

using Paths = std::vector<Path>;

template <class Test>
Paths Those(Paths paths, Test test) {
  std::erase_if(paths, std::not_fn(test));
  return paths;
}

Paths VisibleIn(const Path& folder);
Paths FoldersIn(const Path& folder);
// The folder, those in it and those in them.
Paths FoldersUnder(const Path& folder);

absl::Status Unclear(const Paths& paths);

struct Splits {
  Path train, scored;  // The second may be empty.
};
// Tells them by their names.
absl::StatusOr<Splits> FindSplits(const Paths& paths);

}  // namespace octavo
