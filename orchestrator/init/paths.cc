#include "orchestrator/init/paths.h"

#include <algorithm>

#include "base/text.h"
#include "data/sources/file_names.h"
#include "data/sources/listing.h"

namespace octavo {

Paths VisibleIn(const Path& folder) {
  return Those(EntriesOf(folder), [](const Path& path) { return !IsHidden(path.filename()); });
}

Paths FoldersIn(const Path& folder) { return Those(VisibleIn(folder), IsFolder); }

Paths FoldersUnder(const Path& folder) {
  Paths folders = {folder};
  for (const Path& inner : FoldersIn(folder)) {
    folders.push_back(inner);
    std::ranges::copy(FoldersIn(inner), std::back_inserter(folders));
  }
  return folders;
}

absl::Status Unclear(const Paths& paths) {
  return BadInput("It is not clear which to train on: %s. Name one.",
                  Listed({paths.begin(), paths.end()}, "or"));
}

absl::StatusOr<Splits> FindSplits(const Paths& paths) {
  const Paths named = Those(paths, NamesTrainingSplit);
  const Paths unscored = Those(paths, std::not_fn(NamesScoredSplit));
  const Paths& train = paths.size() == 1 ? paths : !named.empty() ? named : unscored;
  if (train.size() != 1) return Unclear(paths);
  const Path scored = std::ranges::min(paths, {}, ScoredSplitRank);
  return Splits{train[0], scored != train[0] && NamesScoredSplit(scored) ? scored : ""};
}

}  // namespace octavo
