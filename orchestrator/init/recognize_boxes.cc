#include "orchestrator/init/recognize_boxes.h"

#include <map>

#include "absl/strings/strip.h"
#include "base/text.h"
#include "data/sources/file_names.h"
#include "data/sources/listing.h"
#include "data/sources/voc_file.h"
#include "data/sources/yolo_files.h"
#include "orchestrator/init/paths.h"

namespace octavo {
namespace {

bool IsPicture(const Path& path) { return HasWord(path.extension(), {"jpg", "jpeg", "png"}); }

// Its first few files tell.
bool HoldsAny(const Path& folder, bool (*is_of_kind)(const Path&), bool (*test)(const Path&)) {
  constexpr size_t kEnough = 50;
  Paths files = Those(VisibleIn(folder), is_of_kind);
  files.resize(std::min(files.size(), kEnough));
  return std::ranges::any_of(files, test);
}

bool HoldsYoloImages(const Path& folder) {
  return HoldsAny(folder, IsPicture, [](const Path& image) {
    const absl::StatusOr<std::vector<Annotation>> labels = ReadYoloLabels(YoloLabelsOf(image), {});
    return labels.ok() && !labels->empty();
  });
}

bool HoldsVocFiles(const Path& folder) {
  return HoldsAny(folder, IsXml, [](const Path& path) {
    const absl::StatusOr<VocFile> file = VocFile::Read(path);
    return file.ok() && !file->objects.empty();
  });
}

// Makes a source of the training split among `places`, and of any that is scored.
template <class MakeSource>
absl::StatusOr<std::optional<Recognized>> BySplits(const Path& root, const Paths& places,
                                                   MakeSource source_of) {
  std::map<Path, Path> by_words;
  Paths names;
  for (const Path& place : places) {
    std::string words = place.lexically_relative(root);
    std::ranges::replace(words, '/', ' ');
    by_words[names.emplace_back(words)] = place;
  }
  const absl::StatusOr<Splits> splits = FindSplits(names);
  if (!splits.ok()) return std::nullopt;
  Recognized found = {.train = source_of(by_words[splits->train])};
  if (!splits->scored.empty()) found.validation = source_of(by_words[splits->scored]);
  return found;
}

pb::Source YoloSource(const Path& images, const Path& names) {
  pb::Source source;
  source.mutable_yolo()->set_images(images);
  if (!names.empty()) source.mutable_yolo()->set_names(names);
  return source;
}

// The file's paths are often those of another machine, and Roboflow's begin with "../" for nothing.
absl::StatusOr<pb::Source> SplitOfYaml(const Path& yaml, const YoloSettings& settings,
                                       const std::vector<std::string>& places) {
  if (places.size() > 1)
    return BadInput(
        "%s names several places for one split: %s. List their images in one text file, and name "
        "that.",
        yaml.string(), Listed(places));
  const Path folder = yaml.parent_path();
  const std::string near(absl::StripPrefix(places[0], "../"));
  for (const Path& place :
       {folder / near, folder / settings.root / places[0], folder / places[0]}) {
    if (Exists(place)) return YoloSource(place.lexically_normal(), yaml);
  }
  return BadInput("%s names %s, which is not there. Make it a path from that file's folder.",
                  yaml.string(), Shown(places[0], 300));
}

absl::StatusOr<std::optional<Recognized>> FromYoloYaml(const Path& yaml) {
  ASSIGN_OR_RETURN(const YoloSettings settings, YoloSettings::Read(yaml));
  if (settings.train.empty())
    return BadInput("%s has no 'train'. Add the place of the images.", yaml.string());
  Recognized found;
  ASSIGN_OR_RETURN(found.train, SplitOfYaml(yaml, settings, settings.train));
  if (settings.validation.empty() || settings.validation == settings.train) return found;
  if (const absl::StatusOr<pb::Source> scored = SplitOfYaml(yaml, settings, settings.validation);
      scored.ok()) {
    found.validation = *scored;
  } else {
    found.notes.emplace_back(scored.status().message());
  }
  return found;
}

// The images are beside the files, or else in the nearest folder that has the first one's.
pb::Source VocSource(const Path& root, const Path& annotations) {
  const Path stem = Those(VisibleIn(annotations), IsXml)[0].stem();
  const auto holds_image = [&](const Path& folder) {
    return !HasWord(folder.filename(), {"segmentationclass", "segmentationobject", "masks"}) &&
           std::ranges::any_of(VisibleIn(folder), [&](const Path& file) {
             return IsPicture(file) && file.stem() == stem;
           });
  };
  pb::Source source;
  source.mutable_voc()->set_annotations(annotations);
  source.mutable_voc()->set_images(annotations);
  for (const Path& around : {root, annotations.parent_path(), annotations}) {
    if (const Paths found = Those(FoldersUnder(around), holds_image); !found.empty())
      source.mutable_voc()->set_images(found[0]);
  }
  return source;
}

absl::StatusOr<std::optional<Recognized>> FromVoc(const Path& root, const Paths& folders) {
  const Path sets = folders[0].parent_path() / "ImageSets/Main";
  // The lists for single classes, such as cat_train.txt, have a word more.
  const Paths lists = Those(VisibleIn(sets), [](const Path& list) {
    const std::string stem = list.stem();
    return stem.find('_') == std::string::npos && stem != "trainval" &&
           (NamesTrainingSplit(list) || NamesScoredSplit(list));
  });
  if (folders.size() > 1 || std::ranges::none_of(lists, NamesTrainingSplit))
    return BySplits(root, folders, [&](const Path& folder) { return VocSource(root, folder); });
  return BySplits(sets, lists, [&](const Path& list) {
    pb::Source source = VocSource(root, folders[0]);
    source.mutable_voc()->set_list(list);
    return source;
  });
}

}  // namespace

absl::StatusOr<std::optional<Recognized>> FromBoxFiles(const Path& path) {
  const auto is_yaml = [](const Path& file) { return HasWord(file.extension(), {"yaml", "yml"}); };
  if (!IsFolder(path)) return is_yaml(path) ? FromYoloYaml(path) : std::nullopt;
  if (const Path names = YoloSettings::FindNear(path);
      is_yaml(names) && IsSameFile(names.parent_path(), path))
    return FromYoloYaml(names);
  const Paths folders = FoldersUnder(path);
  if (const Paths voc = Those(folders, HoldsVocFiles); !voc.empty()) return FromVoc(path, voc);
  const Paths yolo = Those(folders, HoldsYoloImages);
  if (yolo.empty()) return std::nullopt;
  return BySplits(path, yolo, [](const Path& images) { return YoloSource(images, ""); });
}

}  // namespace octavo
