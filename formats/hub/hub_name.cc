#include "formats/hub/hub_name.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/text.h"

namespace octavo {

absl::StatusOr<HubName> HubName::Parse(const std::string& text) {
  const std::vector<std::string> path =
      absl::StrSplit(text.substr(kHubPrefix.size()), absl::MaxSplits('/', 2));
  std::vector<std::string> words =
      absl::StrSplit(path.size() > 1 ? path[0] + "/" + path[1] : path[0], absl::MaxSplits('@', 1));
  const HubName name = {words[0], words.size() > 1 ? words[1] : "", path.size() > 2 ? path[2] : ""};
  words = absl::StrSplit(name.repository + (name.file.empty() ? "" : "/" + name.file), '/');
  if (!name.revision.empty()) words.push_back(name.revision);
  if (name.Text() == text &&
      std::ranges::all_of(words, [](const std::string& word) { return IsWord(word, "-_."); }))
    return name;
  return BadInput(
      "'%s' does not name a model of the Hugging Face Hub. Write it as hf:timm/resnet18.a1_in1k, "
      "with any @REVISION and /FILE after that.",
      Shown(text));
}

bool HubName::has_commit() const {
  constexpr size_t kCommitDigits = 40;
  return revision.size() == kCommitDigits && std::ranges::all_of(revision, absl::ascii_isxdigit);
}

std::string HubName::Text() const {
  return absl::StrCat(std::string(kHubPrefix), repository, revision.empty() ? "" : "@", revision,
                      file.empty() ? "" : "/", file);
}

}  // namespace octavo
