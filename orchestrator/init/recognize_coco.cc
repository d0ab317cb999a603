#include "orchestrator/init/recognize_coco.h"

#include <algorithm>
#include <fstream>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/text.h"
#include "data/sources/coco_file.h"
#include "data/sources/file_names.h"
#include "data/sources/listing.h"
#include "formats/json.h"

namespace octavo {
namespace {

// In the folder and those in it, but for lists, such as results, and COCO's own key points and
// captions.
Paths JsonFilesUnder(const Path& folder) {
  Paths files = Those(VisibleIn(folder), IsJson);
  for (const Path& inner : FoldersIn(folder))
    std::ranges::copy(Those(VisibleIn(inner), IsJson), std::back_inserter(files));
  return Those(files, [](const Path& path) {
    const absl::StatusOr<MappedFile> file = MappedFile::Open(path);
    return !HasWord(path, {"keypoints", "captions"}) && file.ok() &&
           !file->bytes().starts_with('[');
  });
}

bool MentionsBoxes(const Path& json) {
  const absl::StatusOr<MappedFile> file = MappedFile::Open(json);
  const auto has = [&](const char* key) {
    return file->bytes().find(key) != std::string_view::npos;
  };
  return file.ok() && has(R"("bbox")") && has(R"("categories")");
}

// Of the folders near the file that hold its images, one that is named for the same split is best.
absl::StatusOr<pb::Source> CocoSource(const Path& annotations) {
  ASSIGN_OR_RETURN(const BoxedSet file, ReadCocoFile(annotations));
  const auto holds_images = [&](const Path& folder) {
    return Exists(folder / file.images.front().name) || Exists(folder / file.images.back().name);
  };
  Paths folders = Those(FoldersUnder(annotations.parent_path()), holds_images);
  if (folders.empty())
    folders = Those(FoldersUnder(annotations.parent_path().parent_path()), holds_images);
  // The names may be the paths that the files had on a labelling server.
  const Path last_part = Path(file.images.front().name).filename();
  if (folders.empty())
    folders = Those(FoldersUnder(annotations.parent_path()),
                    [&](const Path& folder) { return Exists(folder / last_part); });
  if (folders.empty())
    return BadInput(
        "%s names the image %s, which is in no folder near it. Put the images in a folder beside "
        "the file, and have each file_name start from there.",
        annotations.string(), Shown(file.images[0].name));
  pb::Source spec;
  spec.mutable_coco()->set_annotations(annotations);
  spec.mutable_coco()->set_images(std::ranges::max(folders, {}, [&](const Path& folder) {
    return absl::StrContains(annotations.stem().string(), folder.filename().string());
  }));
  return spec;
}

}  // namespace

bool IsJson(const Path& path) { return !IsFolder(path) && HasWord(path.extension(), {"json"}); }

Paths CocoFilesUnder(const Path& folder) {
  const Paths files = JsonFilesUnder(folder), inner = FoldersIn(folder);
  if (std::ranges::any_of(files, MentionsBoxes))
    return Those(files, [](const Path& path) {
      const bool is_split = NamesTrainingSplit(path) || NamesScoredSplit(path);
      return MentionsBoxes(path) || (is_split && !Json::accept(std::ifstream(path)));
    });
  const bool one_heap =
      inner.size() == 1 && FoldersIn(inner[0]).empty() && ListImages(inner[0]).ok();
  return one_heap ? files : Paths();
}

absl::StatusOr<Recognized> FromCoco(const Path& root, const Paths& files) {
  std::map<Path, Path> by_words;
  for (const Path& file : files) {
    std::string words = file.lexically_relative(root);
    std::ranges::replace(words, '/', ' ');
    std::string bare = words;
    std::erase_if(bare, absl::ascii_isdigit);
    by_words[by_words.contains(bare) ? words : bare] = file;
  }
  Paths names;
  for (const auto& [words, file] : by_words) names.push_back(words);
  const auto splits = FindSplits(names);
  if (!splits.ok()) return Unclear(files);
  Recognized found;
  ASSIGN_OR_RETURN(found.train, CocoSource(by_words[splits->train]));
  if (splits->scored.empty()) return found;
  ASSIGN_OR_RETURN(found.validation, CocoSource(by_words[splits->scored]));
  return found;
}

}  // namespace octavo
