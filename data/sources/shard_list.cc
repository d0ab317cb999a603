#include "data/sources/shard_list.h"

#include <glob.h>

#include <algorithm>
#include <regex>

#include "absl/strings/str_replace.h"
#include "data/sources/listing.h"

namespace octavo {
namespace {

// Those that "train-{000..146}.tar" stands for, or else the pattern itself.
absl::StatusOr<std::vector<std::string>> WithRangeExpanded(const std::string& pattern) {
  static const std::regex kRange(R"(\{([0-9]{1,6})\.\.([0-9]{1,6})\})");
  std::smatch range;
  if (!std::regex_search(pattern, range, kRange)) return std::vector{pattern};
  std::vector<std::string> names;
  for (int i = std::stoi(range[1]); i <= std::stoi(range[2]); ++i)
    names.push_back(absl::StrFormat("%s%0*d%s", range.prefix().str(), range.length(1), i,
                                    range.suffix().str()));
  if (names.empty()) return BadInput("%s counts downwards. Put the first number first.", pattern);
  return names;
}

absl::StatusOr<std::vector<Path>> FilesThatFit(const std::string& files) {
  const std::string folder = ExistingPartOf(files),
                    escaped = absl::StrReplaceAll(
                        folder, {{"\\", "\\\\"}, {"[", "\\["}, {"*", "\\*"}, {"?", "\\?"}});
  ASSIGN_OR_RETURN(const std::vector<std::string> patterns,
                   WithRangeExpanded(files.substr(folder.size())));
  std::vector<Path> all;
  for (const std::string& pattern : patterns) {
    glob_t found = {};
    const int error =
        glob((escaped + pattern).c_str(), 0, nullptr, &found);  // NOLINT(concurrency-mt-unsafe)
    all.insert(all.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
    globfree(&found);
    if (error != 0) return BadInput("There is no file %s%s. Check the path.", folder, pattern);
  }
  return all;
}

}  // namespace

bool IsShard(const Path& path) {
  return !IsFolder(path) && (path.extension() == ".tar" || path.extension() == ".tgz" ||
                             (path.extension() == ".gz" && path.stem().extension() == ".tar"));
}

Path ExistingPartOf(Path path) {
  while (path.has_relative_path() && !Exists(path)) path = path.parent_path();
  return path;
}

absl::StatusOr<std::vector<Path>> ListShards(const std::string& files) {
  std::vector<Path> shards;
  if (!IsFolder(files)) {
    ASSIGN_OR_RETURN(shards, FilesThatFit(files));
  }
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(files, error)) {
    if (IsShard(entry.path()) && !IsHidden(entry.path().filename())) shards.push_back(entry.path());
  }
  if (shards.empty()) return BadInput("%s has no .tar files. Name a folder that has.", files);
  std::ranges::sort(shards);
  return shards;
}

}  // namespace octavo
