// Images in one folder, and in another the masks of the same names.
#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "base/hash.h"
#include "base/text.h"
#include "data/images/image_file.h"
#include "data/labels/mask_classes.h"
#include "data/sources/image_files.h"

namespace octavo {
namespace {

class MaskedImages final : public ImageFiles {
 public:
  MaskedImages(const pb::Source::Segmentation& spec, IndexPtr index)
      : ImageFiles(spec.images(), std::move(index)), masks_(spec.masks()) {}
  Path MaskFile(int64_t i) const override { return masks_ / index().masks(static_cast<int>(i)); }
  absl::StatusOr<Mask> ReadMask(int64_t i) const override {
    ASSIGN_OR_RETURN(const StoredMask stored, ReadStoredMask(MaskFile(i)));
    return ClassesOfPixels(MaskFile(i), stored, index());
  }
  std::vector<int> ClassesIn(int64_t i) const override {
    const auto& places = index().classes_in_masks(static_cast<int>(i)).places();
    return {places.begin(), places.end()};
  }

 private:
  Path masks_;
};

std::string StemOf(const std::string& name) {
  return absl::AsciiStrToLower(Path(Composed(name)).replace_extension().string());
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

absl::Status SurveyMask(const Path& image, const Path& mask_file, MaskSurvey& survey) {
  std::string buffer;
  ASSIGN_OR_RETURN(const ImageFile file, ImageFile::Open({image}, buffer));
  ASSIGN_OR_RETURN(const StoredMask mask, ReadStoredMask(mask_file));
  RETURN_IF_ERROR(CheckMaskSize(mask_file, mask.size, file.size()));
  return survey.Add(mask_file, mask);
}

absl::StatusOr<pb::Index> ScanPairs(const pb::Source::Segmentation& spec,
                                    const DataContext& context) {
  const bool skip = context.skip;
  ASSIGN_OR_RETURN(const std::vector<ListedImage> images,
                   ListImages(spec.images(), context.version));
  ASSIGN_OR_RETURN(const std::vector<ListedImage> masks, ListImages(spec.masks(), context.version));
  if (IsSameFile(spec.images(), spec.masks()))
    return BadInput("the images and the masks are in one folder. Give each a folder of their own.");
  if (!skip) RETURN_IF_ERROR(CheckListed(spec.images(), images));
  std::multimap<std::string, const ListedImage*> by_stem;
  for (const ListedImage& mask : masks) by_stem.emplace(StemOf(mask.name), &mask);
  pb::Index index = IndexOfImages(spec.images(), images, context);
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
  const bool by_content = context.version != DataVersion::kFirst;
  MaskSurvey survey;
  for (int i = 0; i < index.labels_size(); ++i) {
    const Path mask = Path(spec.masks()) / index.masks(i);
    const absl::Status surveyed = SurveyMask(Path(spec.images()) / index.names(i), mask, survey);
    if (!skip || !absl::IsInvalidArgument(surveyed)) RETURN_IF_ERROR(surveyed);
    surveyed.ok() ? index.set_labels(i, 0) : survey.AddBroken();
    if (by_content) index.set_fingerprint(Hash({}, index.fingerprint() + ContentHash(mask)));
  }
  for (const int stray : survey.DropStrayColours(context)) {
    if (!skip) return StrayColours(Path(spec.masks()) / index.masks(stray));
    index.set_labels(stray, NAN);
  }
  RETURN_IF_ERROR(survey.Finish(spec, context, index));
  for (int i = 0; !by_content && i < index.class_counts_size(); ++i)
    index.set_fingerprint(Hash(absl::StrCat(index.class_counts(i)), index.fingerprint()));
  return index;
}

}  // namespace

absl::StatusOr<DatasetPtr> OpenSegmentation(const pb::Source::Segmentation& spec,
                                            const DataContext& context) {
  const absl::StatusOr<IndexPtr> index = context.Index([&] { return ScanPairs(spec, context); });
  RETURN_IF_ERROR(context.Blame("segmentation", index.status()));
  return std::make_shared<MaskedImages>(spec, *index);
}

}  // namespace octavo
