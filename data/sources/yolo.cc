// Images, each with its boxes in a text file.
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "data/sources/boxed_images.h"
#include "data/sources/text_lines.h"
#include "data/sources/yolo_files.h"

namespace octavo {
namespace {

Path RootOf(const pb::Source::Yolo& spec) {
  return IsFolder(spec.images()) ? Path(spec.images()) : Path(spec.images()).parent_path();
}

// A list may have the paths that the files had elsewhere, such as CVAT's "data/".
absl::StatusOr<std::vector<ListedImage>> YoloImages(const pb::Source::Yolo& spec, bool skip) {
  if (IsFolder(spec.images())) return ListImages(spec.images());
  ASSIGN_OR_RETURN(const std::vector<std::string> lines, ReadLines(spec.images()));
  ASSIGN_OR_RETURN(std::vector<ListedImage> all, ListImages(RootOf(spec)));
  const ImageFinder finder(std::move(all));
  std::vector<ListedImage> images;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (const ListedImage* image = finder.Find(lines[i])) {
      images.push_back(*image);
    } else if (!lines[i].empty() && !skip) {
      return BadInput(
          "%s:%d: no one image under %s fits %s. Put it there, or set data.on_error to skip.",
          spec.images(), i + 1, RootOf(spec).string(), Shown(lines[i], 300));
    }
  }
  if (images.empty()) return BadInput("%s lists no image that is there. Check it.", spec.images());
  return images;
}

Path LabelsOf(const pb::Source::Yolo& spec, const std::string& image) {
  if (!spec.has_labels()) return YoloLabelsOf(RootOf(spec) / image);
  const Path name = Path(image).replace_extension(".txt");
  return spec.labels() / (IsFolder(spec.images()) ? name : name.filename());
}

absl::StatusOr<pb::Index> ScanYolo(const pb::Source::Yolo& spec, const DataContext& context) {
  ASSIGN_OR_RETURN(const std::vector<ListedImage> images, YoloImages(spec, context.skip));
  if (!context.skip) RETURN_IF_ERROR(CheckListed(RootOf(spec), images));
  const Path first = LabelsOf(spec, images[0].name),
             names = spec.has_names() ? Path(spec.names())
                                      : YoloSettings::FindNear(first.parent_path());
  ASSIGN_OR_RETURN(const YoloSettings settings,
                   names.empty() ? YoloSettings() : YoloSettings::Read(names));
  BoxedSet set;
  const auto add_category = [&](const std::string& name) {
    set.categories.push_back({absl::StrCat(set.categories.size()), name});
  };
  for (const std::string& name : settings.names) add_category(name);
  int64_t unlabelled = 0, usable = 0;
  for (const ListedImage& listed : images) {
    BoxedSet::Image& image =
        set.images.emplace_back(BoxedSet::Image{AsJsonText(listed.name), listed.name});
    const Path labels = LabelsOf(spec, listed.name);
    if (!Exists(labels)) {
      ++unlabelled;
      continue;
    }
    ASSIGN_OR_RETURN(image.annotations, ReadYoloLabels(labels, settings));
    for (const Annotation& object : image.annotations) {
      while (std::ssize(set.categories) <= object.label)
        add_category(absl::StrCat(set.categories.size()));
      set.categories[object.label].first_annotation = labels;
      usable += object.box.area() > 0 ? 1 : 0;
    }
  }
  if (usable == 0)
    return BadInput(
        "%s has no box to learn from, such as in %s. Set 'labels' to the folder of text files.",
        spec.images(), first.string());
  pb::Index index = IndexOfImages(RootOf(spec), images, context);
  if (unlabelled > 0)
    index.add_notices(
        absl::StrFormat("%s has %s without a file of labels. Such images are all background.",
                        spec.images(), Counted(unlabelled, "image")));
  index.mutable_boxes()->set_in_shares(true);
  AddBoxesTo(index, set, context);
  return index;
}

}  // namespace

absl::StatusOr<DatasetPtr> OpenYolo(const pb::Source::Yolo& spec, const DataContext& context) {
  const absl::StatusOr<IndexPtr> index = context.Index([&] { return ScanYolo(spec, context); });
  RETURN_IF_ERROR(context.Blame("yolo", index.status()));
  return std::make_shared<BoxedImages>(RootOf(spec), *index);
}

}  // namespace octavo
