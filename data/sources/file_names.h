// What the words in the names of files and folders say about a data set.
#pragma once

#include <initializer_list>
#include <string_view>

#include "base/files.h"

namespace octavo {

using Keywords = std::initializer_list<std::string_view>;

// The place in `words` of the first that is a word of the file's name; past the end if none is.
size_t WordOf(const Path& path, Keywords words);
bool HasWord(const Path& path, Keywords words);

bool NamesTrainingSplit(const Path& path);
bool NamesScoredSplit(const Path& path);
// The lower, the better it suits validation: "val" comes before "test".
size_t ScoredSplitRank(const Path& path);

}  // namespace octavo
