#include "orchestrator/init/recognize.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "data/coco_file.h"
#include "data/listing.h"
#include "data/npy_file.h"
#include "formats/json.h"
#include "orchestrator/init/table_survey.h"

namespace octavo {
namespace {

using Paths = std::vector<Path>;
using Keywords = std::initializer_list<std::string_view>;

const Keywords kTrainWords = {"train", "training"};
const Keywords kValidationWords = {"val", "valid", "validation", "dev", "test", "testing", "t10k"};
const Keywords kLabelWords = {"y", "label", "labels", "target", "targets"};

// The place in `words` of the first that is a word of the file's name; past the end if none is.
size_t WordOf(const Path& path, Keywords words) {
  const std::set<std::string> parts =
      absl::StrSplit(absl::AsciiStrToLower(path.filename().string()), absl::ByAnyChar("._- "));
  return std::ranges::find_if(
             words, [&](std::string_view word) { return parts.contains(std::string(word)); }) -
         words.begin();
}

bool HasWord(const Path& path, Keywords words) { return WordOf(path, words) < words.size(); }

bool IsTable(const Path& path) {
  return !IsFolder(path) && HasWord(path.extension(), {"csv", "tsv"});
}
bool IsArray(const Path& path) { return HasWord(path.extension(), {"npy"}); }
bool IsIdx(const Path& path) { return HasWord(path, {"idx1", "idx3", "idx4", "ubyte"}); }

template <class Test>
Paths Those(Paths paths, Test test) {
  std::erase_if(paths, std::not_fn(test));
  return paths;
}

Paths VisibleIn(const Path& folder) {
  return Those(EntriesOf(folder), [](const Path& path) { return !IsHidden(path.filename()); });
}

absl::Status Unclear(const Paths& paths) {
  return BadInput("It is not clear which to train on: %s. Name one.",
                  Listed({paths.begin(), paths.end()}, "or"));
}

// The one to train on, and the one to score or nothing.
absl::StatusOr<std::pair<Path, Path>> Splits(const Paths& paths) {
  const Paths named = Those(paths, [](const Path& path) { return HasWord(path, kTrainWords); });
  const Paths unscored =
      Those(paths, [](const Path& path) { return !HasWord(path, kValidationWords); });
  const Paths& train = paths.size() == 1 ? paths : !named.empty() ? named : unscored;
  if (train.size() != 1) return Unclear(paths);
  const Path scored =
      std::ranges::min(paths, {}, [](const Path& path) { return WordOf(path, kValidationWords); });
  return std::pair(train[0], scored != train[0] && HasWord(scored, kValidationWords) ? scored : "");
}

absl::StatusOr<Recognized> FromTables(const Paths& tables, const std::string& label) {
  ASSIGN_OR_RETURN(const auto splits, Splits(tables));
  ASSIGN_OR_RETURN(Recognized found, SurveyTable(splits.first, label));
  if (splits.second.empty()) return found;
  pb::Source::Csv& csv = *found.validation.emplace().mutable_csv();
  csv.set_path(splits.second);
  csv.set_label(found.train.csv().label());
  return found;
}

// The labels whose name has the most in common with that of the samples.
Path LabelsFor(const Path& samples, const Paths& labels) {
  return std::ranges::max(labels, {}, [&](const Path& path) {
    return std::pair(WordOf(path, kValidationWords) == WordOf(samples, kValidationWords),
                     HasWord(path, kTrainWords) == HasWord(samples, kTrainWords));
  });
}

absl::StatusOr<bool> HoldsValues(const Path& labels) {
  ASSIGN_OR_RETURN(const NpyFile array, NpyFile::Open(labels));
  LabelSurvey survey;
  for (int64_t i = 0; !array.is_text() && i < Elements(array.shape()); ++i)
    survey.See(array.Number(i));
  return survey.AreValues();
}

// `chosen` is the file that the user named, if any.
absl::StatusOr<Recognized> FromArrays(const Paths& files, const Path& chosen) {
  const auto are_labels = [](const Path& path) { return HasWord(path, kLabelWords); };
  const Paths labels = Those(files, are_labels), samples = Those(files, std::not_fn(are_labels));
  if (labels.empty() || samples.empty()) {
    return BadInput(
        "%s: samples and labels are two files in one folder. Give the labels' name the word "
        "'labels' or 'y', as in x_train.npy and y_train.npy.",
        files[0].parent_path().string());
  }
  absl::StatusOr<std::pair<Path, Path>> splits = Splits(samples);
  if (!chosen.empty() && !are_labels(chosen) && !(splits.ok() && splits->first == chosen))
    splits = std::pair(chosen, Path());
  RETURN_IF_ERROR(splits.status());
  const auto source = [&](const Path& path) {
    pb::Source spec;
    if (IsArray(path)) {
      spec.mutable_npy()->set_inputs(path);
      spec.mutable_npy()->set_labels(LabelsFor(path, labels));
    } else {
      spec.mutable_idx()->set_images(path);
      spec.mutable_idx()->set_labels(LabelsFor(path, labels));
    }
    return spec;
  };
  Recognized found = {source(splits->first)};
  if (!splits->second.empty()) found.validation = source(splits->second);
  if (found.train.has_npy()) {
    ASSIGN_OR_RETURN(found.regression, HoldsValues(found.train.npy().labels()));
  }
  return found;
}

pb::Source FolderSource(const Path& folder) {
  pb::Source spec;
  spec.mutable_image_folder()->set_path(folder);
  return spec;
}

std::optional<pb::Source> MaskSource(const Paths& folders) {
  const auto are_masks = [](const Path& path) {
    return HasWord(path, {"masks", "mask", "labels", "label", "annotations", "segmentationclass"});
  };
  const Paths masks = Those(folders, are_masks),
              images = Those(Those(folders, std::not_fn(are_masks)), [](const Path&path) {
                return HasWord(path, {"images", "image", "imgs", "img", "jpegimages"});
              });
  if (masks.empty() || images.empty()) return std::nullopt;
  pb::Source spec;
  spec.mutable_segmentation()->set_images(images[0]);
  spec.mutable_segmentation()->set_masks(masks[0]);
  return spec;
}

pb::Source SplitSource(const Path& folder) {
  return MaskSource(Those(VisibleIn(folder), IsFolder)).value_or(FolderSource(folder));
}

bool IsJson(const Path& path) { return !IsFolder(path) && HasWord(path.extension(), {"json"}); }

// The folder, those in it and those in them.
Paths FoldersUnder(const Path& folder) {
  Paths folders = {folder};
  for (const Path& inner : Those(VisibleIn(folder), IsFolder)) {
    folders.push_back(inner);
    std::ranges::copy(Those(VisibleIn(inner), IsFolder), std::back_inserter(folders));
  }
  return folders;
}

// In the folder and those in it, but for lists, such as results, and COCO's own key points and
// captions.
Paths JsonFilesUnder(const Path& folder) {
  Paths files = Those(VisibleIn(folder), IsJson);
  for (const Path& inner : Those(VisibleIn(folder), IsFolder))
    std::ranges::copy(Those(VisibleIn(inner), IsJson), std::back_inserter(files));
  return Those(files, [](const Path& path) {
    const absl::StatusOr<MappedFile> file = MappedFile::Open(path);
    return !HasWord(path, {"keypoints", "captions"}) && file.ok() &&
           !file->bytes().starts_with('[');
  });
}

bool HasBoxes(const Path& json) {
  const absl::StatusOr<MappedFile> file = MappedFile::Open(json);
  const auto has = [&](const char* key) {
    return file->bytes().find(key) != std::string_view::npos;
  };
  return file.ok() && has(R"("bbox")") && has(R"("categories")");
}

// With those that are damaged but can be nothing else, so that their faults are reported.
Paths CocoFilesUnder(const Path& folder) {
  const Paths files = JsonFilesUnder(folder), inner = Those(VisibleIn(folder), IsFolder);
  if (std::ranges::any_of(files, HasBoxes))
    return Those(files, [](const Path& path) {
      const bool is_split = HasWord(path, kTrainWords) || HasWord(path, kValidationWords);
      return HasBoxes(path) || (is_split && !Json::accept(std::ifstream(path)));
    });
  const bool one_heap = inner.size() == 1 && Those(VisibleIn(inner[0]), IsFolder).empty() &&
                        ListImages(inner[0]).ok();
  return one_heap ? files : Paths();
}

// Of the folders near the file that hold its images, one that is named for the same split is best.
absl::StatusOr<pb::Source> CocoSource(const Path& annotations) {
  ASSIGN_OR_RETURN(const CocoFile file, ReadCocoFile(annotations));
  const auto holds_images = [&](const Path& folder) {
    return Exists(folder / file.images.front().name) || Exists(folder / file.images.back().name);
  };
  Paths folders = Those(FoldersUnder(annotations.parent_path()), holds_images);
  if (folders.empty())
    folders = Those(FoldersUnder(annotations.parent_path().parent_path()), holds_images);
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

// A file's split is told by its name without numbers, or by its folder's.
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
  const auto splits = Splits(names);
  if (!splits.ok()) return Unclear(files);
  Recognized found;
  ASSIGN_OR_RETURN(found.train, CocoSource(by_words[splits->first]));
  if (splits->second.empty()) return found;
  ASSIGN_OR_RETURN(found.validation, CocoSource(by_words[splits->second]));
  return found;
}

absl::StatusOr<Recognized> FromFolders(const Path& folder, const Paths& inner) {
  if (const std::optional<pb::Source> masks = MaskSource(inner)) return Recognized{*masks};
  // An unpacked archive often adds a folder around the classes.
  if (inner.size() == 1 && Those(VisibleIn(inner[0]), IsFolder).size() > 1)
    return FromFolders(inner[0], Those(VisibleIn(inner[0]), IsFolder));
  const bool has_splits = std::ranges::any_of(inner, [](const Path& path) {
    return HasWord(path, kTrainWords) && !Those(VisibleIn(path), IsFolder).empty();
  });
  if (!has_splits) return Recognized{FolderSource(folder)};
  ASSIGN_OR_RETURN(const auto splits, Splits(inner));
  Recognized found = {SplitSource(splits.first)};
  if (!splits.second.empty()) found.validation = SplitSource(splits.second);
  return found;
}

}  // namespace

absl::StatusOr<Recognized> Recognize(const Path& path, const std::string& label) {
  if (!IsFolder(path)) {
    RETURN_IF_ERROR(InputFile::Open(path).status());
    if (IsJson(path)) return FromCoco(path.parent_path(), {path});
    if (!IsArray(path) && !IsIdx(path)) return FromTables({path}, label);
    return FromArrays(Those(VisibleIn(path.parent_path()), IsArray(path) ? IsArray : IsIdx), path);
  }
  if (const Paths coco = CocoFilesUnder(path); !coco.empty()) return FromCoco(path, coco);
  const Paths entries = VisibleIn(path), folders = Those(entries, IsFolder);
  if (!folders.empty() && ListImages(path).ok()) return FromFolders(path, folders);
  for (const auto kind : {IsArray, IsIdx}) {
    if (!Those(entries, kind).empty()) return FromArrays(Those(entries, kind), "");
  }
  if (!Those(entries, IsTable).empty()) return FromTables(Those(entries, IsTable), label);
  return BadInput(
      "%s holds no data that octavo knows. Name a folder with a folder of images for each class or "
      "with images/ and masks/, a COCO file, a CSV file, or a folder with .npy or IDX files.",
      path.string());
}

}  // namespace octavo
