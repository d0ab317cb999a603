// Images in a folder, and their boxes in a COCO file.
#include <map>

#include "base/hash.h"
#include "base/text.h"
#include "data/labels/classes.h"
#include "data/sources/boxed_images.h"
#include "data/sources/coco_file.h"
#include "data/sources/image_files.h"

namespace octavo {
namespace {

// Labelling tools write the paths that the files had on their server. Returns how many it has found
// by the ends of those paths, each of which must fit one image of its own.
int64_t FindMovedImages(const Path& folder, std::vector<ListedImage>& images) {
  if (std::ranges::count(images, 0, &ListedImage::bytes) == 0) return 0;
  const ImageFinder finder(ListImages(folder).value_or(std::vector<ListedImage>()));
  std::map<std::string, int> claims;
  for (const ListedImage& image : images) {
    if (const ListedImage* found = finder.Find(image.name)) ++claims[found->name];
  }
  int64_t moved = 0;
  for (ListedImage& image : images) {
    const ListedImage* found = image.bytes == 0 ? finder.Find(image.name) : nullptr;
    if (found == nullptr || found->name == image.name || claims[found->name] > 1) continue;
    image = *found;
    ++moved;
  }
  return moved;
}

std::vector<ListedImage> ImagesAsNamed(const BoxedSet& file, const Path& folder) {
  std::vector<ListedImage> images;
  for (const BoxedSet::Image& image : file.images) {
    std::error_code error;
    const auto bytes = static_cast<int64_t>(std::filesystem::file_size(folder / image.name, error));
    images.push_back({image.name, error ? 0 : bytes});
  }
  return images;
}

absl::Status CheckFound(const BoxedSet& file, const std::vector<ListedImage>& images,
                        const pb::Source::Coco& spec, bool skip) {
  std::vector<const BoxedSet::Image*> missing;
  for (size_t i = 0; i < images.size(); ++i) {
    if (images[i].bytes == 0) missing.push_back(&file.images[i]);
  }
  const bool all = missing.size() == images.size();
  if (missing.empty() || (skip && !all)) return absl::OkStatus();
  const BoxedSet::Image& first = *missing[0];
  return BadInput(
      "%s: %s: the image %s is missing or empty (as are %d of %d in all). %s", spec.annotations(),
      first.first_annotation.empty() ? "image " + Shown(first.id) : first.first_annotation,
      Shown((Path(spec.images()) / first.name).string(), 300), missing.size(), images.size(),
      all ? "Set 'images' to the folder that the file names start from."
          : "Put it there, remove it from the file, or set data.on_error to skip.");
}

absl::Status SurveyBoxes(const BoxedSet& file, const std::string& path, DataVersion version,
                         pb::Index& index) {
  int64_t usable = 0, empty = 0, past_edge = 0;
  bool could_be_corners = true;
  double furthest = 0;
  std::string example;
  for (const BoxedSet::Image& image : file.images) {
    const Box whole = {0, 0, image.width > 0 ? image.width : HUGE_VAL,
                       image.height > 0 ? image.height : HUGE_VAL};
    for (const auto& [box, label, crowd] : image.annotations) {
      furthest = std::max({furthest, box.width, box.height});
      past_edge +=
          box.left + box.width > whole.width + 1 || box.top + box.height > whole.height + 1 ? 1 : 0;
      could_be_corners &= box.width >= box.left && box.height >= box.top;
      if (Intersection(box, whole).area() > 0) {
        usable += crowd ? 0 : 1;
      } else if (empty++ == 0) {
        example = image.name;
      }
    }
  }
  if (usable == 0)
    return BadInput(
        "%s has no box to learn from: its 'annotations' are none, or all crowds or outside their "
        "images. Check them.",
        path);
  if (furthest <= 1)
    return BadInput(
        "%s has no box larger than a pixel. If they are shares of the image, multiply them by its "
        "width and height.",
        path);
  if (could_be_corners && past_edge > 0 && version != DataVersion::kFirst)
    return BadInput(
        "%s seems to hold boxes as [left, top, right, bottom]: all would fit that, and read as "
        "COCO's [left, top, width, height] it has %s past the edge. Convert them, or clip those "
        "boxes to their images.",
        path, Counted(past_edge, "annotation"));
  if (empty > 0)
    index.add_notices(
        absl::StrFormat("%s has %s of no area, such as in %s. Training leaves such boxes out; "
                        "COCO's scores count them as missed.",
                        path, Counted(empty, "annotation"), Shown(example)));
  return absl::OkStatus();
}

absl::Status SurveyMasks(const BoxedSet& file, const std::string& path, pb::Index& index) {
  int64_t all = 0, empty = 0;
  std::string example;
  for (const BoxedSet::Image& image : file.images) {
    for (const PixelRuns& mask : image.masks) {
      ++all;
      if (mask.empty() && empty++ == 0) example = image.name;
    }
  }
  if (2 * empty > all)
    return BadInput(
        "%s has %s that cover no pixel, of %d. If their polygons are shares of the image, multiply "
        "them by its width and height.",
        path, Counted(empty, "segmentation"), all);
  if (empty > 0)
    index.add_notices(absl::StrFormat("%s has %s without a pixel, such as in %s.", path,
                                      Counted(empty, "segmentation"), Shown(example)));
  return absl::OkStatus();
}

absl::StatusOr<pb::Index> ScanCoco(const pb::Source::Coco& spec, const DataContext& context) {
  ASSIGN_OR_RETURN(const BoxedSet file,
                   ReadCocoFile(spec.annotations(), !context.object_masks ? CocoMasks::kUnread
                                                    : context.skip        ? CocoMasks::kOptional
                                                                          : CocoMasks::kRequired));
  std::vector<ListedImage> images = ImagesAsNamed(file, spec.images());
  const int64_t moved =
      context.version == DataVersion::kFirst ? 0 : FindMovedImages(spec.images(), images);
  RETURN_IF_ERROR(CheckFound(file, images, spec, context.skip));
  pb::Index index = IndexOfImages(spec.images(), images, context);
  if (moved > 0)
    index.add_notices(
        absl::StrFormat("%s names %s by another path than here. Each is taken to be the one file "
                        "of its name in %s.",
                        spec.annotations(), Counted(moved, "image"), spec.images()));
  RETURN_IF_ERROR(SurveyBoxes(file, spec.annotations(), context.version, index));
  RETURN_IF_ERROR(SurveyMasks(file, spec.annotations(), index));
  AddBoxesTo(index, file, context);
  return index;
}

}  // namespace

absl::StatusOr<DatasetPtr> OpenCoco(const pb::Source::Coco& spec, const DataContext& context) {
  const absl::StatusOr<IndexPtr> index = context.Index([&] { return ScanCoco(spec, context); });
  RETURN_IF_ERROR(context.Blame("coco", index.status()));
  return std::make_shared<BoxedImages>(spec.images(), *index);
}

}  // namespace octavo
