// Images in a folder, and their boxes in a COCO file.
#include <map>

#include "base/hash.h"
#include "base/text.h"
#include "data/labels/classes.h"
#include "data/sources/coco_file.h"
#include "data/sources/image_files.h"

namespace octavo {
namespace {

class BoxedImages final : public ImageFiles {
 public:
  using ImageFiles::ImageFiles;

  Annotated Boxes(int64_t sample) const override {
    const pb::Index::Boxes& all = index().boxes();
    const int i = static_cast<int>(sample);
    Annotated image = {all.image_ids(i), all.extents(2 * i + 1), all.extents(2 * i)};
    for (int64_t at = i == 0 ? 0 : all.ends(i - 1); at < all.ends(i); ++at) {
      const double* place = all.places().data() + 4 * at;
      image.annotations.push_back({{place[0], place[1], place[2], place[3]},
                                   all.classes().data()[at],
                                   all.crowds().data()[at]});
    }
    return image;
  }

  std::vector<int> ClassesIn(int64_t sample) const override {
    std::vector<int> classes;
    for (const Annotation& object : Boxes(sample).annotations) {
      if (!object.crowd) classes.push_back(object.label);
    }
    return classes;
  }
};

// Returns each category's class. One without boxes is dropped if the model's `classes` have no room
// for it.
std::vector<int32_t> AddCategories(const CocoFile& file, const std::vector<std::string>& classes,
                                   pb::Index& index) {
  std::map<std::string, int> uses;
  for (const CocoFile::Category& category : file.categories) ++uses[category.name];
  const bool has_room = classes == NumberedClasses(std::ssize(file.categories));
  std::vector<int32_t> places;
  for (const auto& [id, given, first_annotation] : file.categories) {
    const std::string name = uses[given] > 1 ? absl::StrCat(given, " (", id, ")") : given;
    places.push_back(index.classes_size());
    if (first_annotation.empty() && !classes.empty() && !has_room &&
        !PlacesAmong({name}, classes, "", /*listed=*/false).ok())
      continue;
    index.add_classes(name);
    index.mutable_boxes()->add_category_ids(id);
  }
  return places;
}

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

std::vector<ListedImage> ImagesAsNamed(const CocoFile& file, const Path& folder) {
  std::vector<ListedImage> images;
  for (const CocoFile::Image& image : file.images) {
    std::error_code error;
    const auto bytes = static_cast<int64_t>(std::filesystem::file_size(folder / image.name, error));
    images.push_back({image.name, error ? 0 : bytes});
  }
  return images;
}

absl::Status CheckFound(const CocoFile& file, const std::vector<ListedImage>& images,
                        const pb::Source::Coco& spec, bool skip) {
  std::vector<const CocoFile::Image*> missing;
  for (size_t i = 0; i < images.size(); ++i) {
    if (images[i].bytes == 0) missing.push_back(&file.images[i]);
  }
  const bool all = missing.size() == images.size();
  if (missing.empty() || (skip && !all)) return absl::OkStatus();
  const CocoFile::Image& first = *missing[0];
  return BadInput(
      "%s: %s: the image %s is missing or empty (as are %d of %d in all). %s", spec.annotations(),
      first.first_annotation.empty() ? "image " + Shown(first.id) : first.first_annotation,
      Shown((Path(spec.images()) / first.name).string(), 300), missing.size(), images.size(),
      all ? "Set 'images' to the folder that the file names start from."
          : "Put it there, remove it from the file, or set data.on_error to skip.");
}

void AddBoxes(const CocoFile::Image& image, const std::vector<int32_t>& classes,
              pb::Index::Boxes& boxes) {
  for (const auto& [box, label, crowd] : image.annotations) {
    for (const double value : {box.left, box.top, box.width, box.height}) boxes.add_places(value);
    boxes.add_classes(classes[label]);
    boxes.add_crowds(crowd);
  }
  boxes.add_image_ids(image.id);
  boxes.add_extents(image.height);
  boxes.add_extents(image.width);
  boxes.add_ends(boxes.classes_size());
}

absl::Status SurveyBoxes(const CocoFile& file, const std::string& path, DataVersion version,
                         pb::Index& index) {
  int64_t usable = 0, empty = 0, past_edge = 0;
  bool could_be_corners = true;
  double furthest = 0;
  std::string example;
  for (const CocoFile::Image& image : file.images) {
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

absl::StatusOr<pb::Index> ScanCoco(const pb::Source::Coco& spec, const DataContext& context) {
  ASSIGN_OR_RETURN(const CocoFile file, ReadCocoFile(spec.annotations()));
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
  const std::vector<int32_t> classes = AddCategories(file, context.classes, index);
  for (int i = 0; i < index.labels_size(); ++i) {
    if (images[i].bytes > 0) index.set_labels(i, 0);
    AddBoxes(file.images[i], classes, *index.mutable_boxes());
  }
  index.set_fingerprint(Hash(index.boxes().SerializeAsString(), index.fingerprint()));
  for (const std::string& name : index.classes())
    index.set_fingerprint(Hash(name, index.fingerprint()));
  return index;
}

}  // namespace

absl::StatusOr<DatasetPtr> OpenCoco(const pb::Source::Coco& spec, const DataContext& context) {
  const absl::StatusOr<IndexPtr> index = context.Index([&] { return ScanCoco(spec, context); });
  RETURN_IF_ERROR(context.Blame("coco", index.status()));
  return std::make_shared<BoxedImages>(spec.images(), *index);
}

}  // namespace octavo
