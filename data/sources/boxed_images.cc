#include "data/sources/boxed_images.h"

#include <map>

#include "absl/strings/str_cat.h"
#include "base/hash.h"
#include "data/labels/classes.h"

namespace octavo {
namespace {

// Returns each category's class. One without boxes is dropped if the model's `classes` have no room
// for it.
std::vector<int32_t> AddCategories(const BoxedSet& set, const std::vector<std::string>& classes,
                                   pb::Index& index) {
  std::map<std::string, int> uses;
  for (const BoxedSet::Category& category : set.categories) ++uses[category.name];
  const bool has_room = classes == NumberedClasses(std::ssize(set.categories));
  std::vector<int32_t> places;
  for (const auto& [id, given, first_annotation] : set.categories) {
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

void AddBoxes(const BoxedSet::Image& image, const std::vector<int32_t>& classes,
              pb::Index::Boxes& boxes) {
  for (const auto& [box, label, crowd] : image.annotations) {
    for (const double value : {box.left, box.top, box.width, box.height}) boxes.add_places(value);
    boxes.add_classes(classes[label]);
    boxes.add_crowds(crowd);
  }
  int64_t words = 0;
  for (const PixelRuns& mask : image.masks) {
    boxes.add_masks(TextOfRuns(mask, int64_t{image.width} * image.height));
    words += 1 + std::ssize(mask);
  }
  if (words > boxes.most_mask_words()) boxes.set_most_mask_words(words);
  boxes.add_image_ids(image.id);
  boxes.add_extents(image.height);
  boxes.add_extents(image.width);
  boxes.add_ends(boxes.classes_size());
}

}  // namespace

void AddBoxesTo(pb::Index& index, const BoxedSet& set, const DataContext& context) {
  const std::vector<int32_t> classes = AddCategories(set, context.classes, index);
  for (int i = 0; i < index.labels_size(); ++i) {
    if (index.sizes(i) > 0) index.set_labels(i, 0);
    AddBoxes(set.images[i], classes, *index.mutable_boxes());
  }
  index.set_fingerprint(Hash(index.boxes().SerializeAsString(), index.fingerprint()));
  for (const std::string& name : index.classes())
    index.set_fingerprint(Hash(name, index.fingerprint()));
}

Dataset::Annotated BoxedImages::Boxes(int64_t sample) const {
  const pb::Index::Boxes& all = index().boxes();
  const int i = static_cast<int>(sample);
  Annotated image = {all.image_ids(i), all.extents(2 * i + 1), all.extents(2 * i)};
  for (int64_t at = i == 0 ? 0 : all.ends(i - 1); at < all.ends(i); ++at) {
    const double* place = all.places().data() + 4 * at;
    image.annotations.push_back({{place[0], place[1], place[2], place[3]},
                                 all.classes().data()[at],
                                 all.crowds().data()[at]});
    if (all.masks().empty()) continue;
    image.masks.push_back(
        RunsOfText(all.masks(static_cast<int>(at)), int64_t{image.width} * image.height)
            .value_or(PixelRuns()));
  }
  image.in_shares = all.in_shares();
  return image;
}

std::vector<int> BoxedImages::ClassesIn(int64_t sample) const {
  std::vector<int> classes;
  for (const Annotation& object : Boxes(sample).annotations) {
    if (!object.crowd) classes.push_back(object.label);
  }
  return classes;
}

}  // namespace octavo
