#include "data/sources/file_names.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace octavo {
namespace {

const Keywords kScoredWords = {"val", "valid", "validation", "dev", "test", "testing", "t10k"};

}  // namespace

size_t WordOf(const Path& path, Keywords words) {
  const std::set<std::string> parts =
      absl::StrSplit(absl::AsciiStrToLower(path.filename().string()), absl::ByAnyChar("._- "));
  return std::ranges::find_if(
             words, [&](std::string_view word) { return parts.contains(std::string(word)); }) -
         words.begin();
}

bool HasWord(const Path& path, Keywords words) { return WordOf(path, words) < words.size(); }

bool NamesTrainingSplit(const Path& path) { return HasWord(path, {"train", "training"}); }
bool NamesScoredSplit(const Path& path) { return HasWord(path, kScoredWords); }
size_t ScoredSplitRank(const Path& path) { return WordOf(path, kScoredWords); }

}  // namespace octavo
