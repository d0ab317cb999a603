#include "orchestrator/init/recognize_shards.h"

#include <algorithm>
#include <map>
#include <regex>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "data/sources/file_names.h"
#include "data/sources/shard_list.h"

namespace octavo {
namespace {

// A wildcard may fit other names too, so it stands only for numbers of several lengths.
std::string PatternOf(const Paths& shards) {
  const auto with = [](const Path& shard, const char* digits, const char* wildcard) {
    return std::regex_replace(shard.string(), std::regex(digits), wildcard);
  };
  const std::string exact = with(shards[0], "[0-9]", "[0-9]");
  const bool are_alike = std::ranges::all_of(
      shards, [&](const Path& shard) { return with(shard, "[0-9]", "[0-9]") == exact; });
  return are_alike ? exact : with(shards[0], "[0-9]+", "[0-9]*");
}

}  // namespace

Paths ShardsUnder(const Path& folder) {
  Paths shards = Those(VisibleIn(folder), IsShard);
  for (const Path& inner : FoldersIn(folder))
    std::ranges::copy(Those(VisibleIn(inner), IsShard), std::back_inserter(shards));
  return shards;
}

absl::StatusOr<Recognized> FromShards(const Path& folder, const Paths& shards,
                                      const std::string& label) {
  std::map<Path, Paths> groups;  // By the words of their paths.
  for (const Path& shard : shards) {
    std::string words = shard.lexically_relative(folder);
    std::erase_if(words, absl::ascii_isdigit);
    std::ranges::replace(words, '/', ' ');
    groups[words].push_back(shard.lexically_relative(folder));
  }
  Paths names, patterns;
  for (const auto& [words, group] : groups) {
    names.push_back(words);
    patterns.emplace_back(PatternOf(group));
  }
  const auto source = [&](const Path& files) {
    pb::Source spec;
    spec.mutable_shards()->set_files(files);
    if (!label.empty()) spec.mutable_shards()->set_label(label);
    return spec;
  };
  Recognized found;
  found.train = source(shards.size() == 1 ? shards[0] : folder);
  if (shards.size() == 1 || (Those(names, NamesScoredSplit).empty() &&
                             Those(VisibleIn(folder), IsShard).size() == shards.size()))
    return found;
  const absl::StatusOr<Splits> splits = FindSplits(names);
  if (!splits.ok() ||
      !Those(shards, [](const Path& path) { return path.extension() != ".tar"; }).empty())
    return BadInput(
        "It is not clear which shards of %s to train on: %s. Put those, uncompressed, into a "
        "folder "
        "of their own, and name it.",
        folder.string(), Listed({patterns.begin(), patterns.end()}, "or"));
  found.train = source(folder / PatternOf(groups[splits->train]));
  if (!splits->scored.empty())
    found.validation = source(folder / PatternOf(groups[splits->scored]));
  return found;
}

}  // namespace octavo
