// Images in one folder, and in another the masks of the same names.
#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "base/hash.h"
#include "base/text.h"
#include "data/classes.h"
#include "data/image_files.h"
#include "data/images/image_file.h"
#include "data/images/mask.h"

namespace octavo {
namespace {

class MaskedImages final : public ImageFiles {
 public:
  MaskedImages(const pb::Source::Segmentation& spec, IndexPtr index)
      : ImageFiles(spec.images(), std::move(index)), masks_(spec.masks()) {}
  Path MaskFile(int64_t i) const override { return masks_ / index().masks(static_cast<int>(i)); }

 private:
  Path masks_;
};

std::string StemOf(const std::string& name) {
  return absl::AsciiStrToLower(Path(name).replace_extension().string());
}

// Null if there is none.
const ListedImage* MaskFor(const std::string& image,
                           const std::multimap<std::string, const ListedImage*>& masks) {
  for (const char* ending : {"", "_mask", "_label", "_seg", "_segmentation", "_gt"}) {
    const auto [first, end] = masks.equal_range(StemOf(image) + ending);
    const auto exact = std::find_if(first, end, [&](const auto& mask) {
      return Path(mask.second->name).stem() == Path(image).stem();
    });
    if (first != end) return (exact != end ? exact : first)->second;
  }
  return nullptr;
}

// Adds the mask's pixels to the counts of their values.
absl::Status CountPixels(const Path& image, const Path& mask_file, std::vector<int64_t>& counts) {
  std::string buffer;
  ASSIGN_OR_RETURN(const ImageFile file, ImageFile::Open(image, buffer));
  ASSIGN_OR_RETURN(const Mask mask, ReadMask(mask_file));
  RETURN_IF_ERROR(CheckMaskSize(mask_file, mask.size, file.size()));
  for (const uint16_t value : mask.values) ++counts[value];
  return absl::OkStatus();
}

// Masks of 0 and 255 have the classes 0 and 1.
void NameClasses(const pb::Source::Segmentation& spec, const std::vector<int64_t>& counts,
                 pb::Index& index) {
  for (int value = 0; value < std::ssize(counts); ++value) {
    if (counts[value] == 0 || (spec.has_ignore() && value == spec.ignore())) continue;
    index.add_mask_values(value);
    index.add_class_counts(counts[value]);
  }
  const auto& values = index.mask_values();
  const bool binary =
      std::ranges::all_of(values, [](int value) { return value == 0 || value == UINT8_MAX; });
  for (const int value : values)
    index.add_classes(absl::StrCat(binary ? value / UINT8_MAX : value));
  if (binary || *values.rbegin() != UINT8_MAX) return;
  if (values.size() > 20 && index.class_counts(0) > 100 * index.class_counts(1))
    index.add_notices(
        absl::StrFormat("The masks in %s have %d values, each of which is a class. If they are 0 "
                        "and 255 with soft edges, make them sharp.",
                        spec.masks(), values.size()));
  else if (MarksVoid({values.begin(), values.end()}))
    index.add_notices(absl::StrFormat(
        "255 counts as a class in %s. If it marks pixels to leave out, set 'ignore: 255'.",
        spec.masks()));
}

absl::StatusOr<pb::Index> ScanPairs(const pb::Source::Segmentation& spec, bool skip) {
  ASSIGN_OR_RETURN(const std::vector<ListedImage> images, ListImages(spec.images()));
  ASSIGN_OR_RETURN(const std::vector<ListedImage> masks, ListImages(spec.masks()));
  if (IsSameFile(spec.images(), spec.masks()))
    return BadInput("the images and the masks are in one folder. Give each a folder of their own.");
  if (!skip) RETURN_IF_ERROR(CheckListed(spec.images(), images));
  std::multimap<std::string, const ListedImage*> by_stem;
  for (const ListedImage& mask : masks) by_stem.emplace(StemOf(mask.name), &mask);
  pb::Index index = IndexOfImages(images);
  std::vector<std::string> unmatched;
  for (const ListedImage& image : images) {
    const ListedImage* mask = MaskFor(image.name, by_stem);
    if (mask == nullptr) unmatched.push_back(image.name);
    index.add_masks(mask != nullptr ? mask->name
                                    : Path(image.name).replace_extension(".png").string());
    index.set_fingerprint(
        Hash(absl::StrCat(mask != nullptr ? mask->bytes : 0), index.fingerprint()));
  }
  if (!unmatched.empty() && (!skip || unmatched.size() == images.size()))
    return BadInput(
        "%s has no mask for %s. Give each mask its image's name, or set data.on_error to skip.",
        spec.masks(), Listed(unmatched));
  if (masks.size() + unmatched.size() > images.size())
    index.add_notices(absl::StrFormat(
        "%s has %s without an image.", spec.masks(),
        Counted(std::ssize(masks) + std::ssize(unmatched) - std::ssize(images), "mask")));
  std::vector<int64_t> counts(UINT16_MAX + 1);
  for (int i = 0; i < index.labels_size(); ++i) {
    const absl::Status counted = CountPixels(Path(spec.images()) / index.names(i),
                                             Path(spec.masks()) / index.masks(i), counts);
    if (!skip || !absl::IsInvalidArgument(counted)) RETURN_IF_ERROR(counted);
    if (counted.ok()) index.set_labels(i, 0);
  }
  NameClasses(spec, counts, index);
  if (index.classes().empty())
    return BadInput("no mask in %s has a pixel to learn from. Check them, and 'ignore'.",
                    spec.masks());
  for (const int64_t count : index.class_counts())
    index.set_fingerprint(Hash(absl::StrCat(count), index.fingerprint()));
  return index;
}

}  // namespace

absl::StatusOr<DatasetPtr> OpenSegmentation(const pb::Source::Segmentation& spec,
                                            const DataContext& context) {
  const absl::StatusOr<IndexPtr> index =
      context.Index([&] { return ScanPairs(spec, context.skip); });
  RETURN_IF_ERROR(context.Blame("segmentation", index.status()));
  return std::make_shared<MaskedImages>(spec, *index);
}

}  // namespace octavo
