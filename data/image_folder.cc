// A folder for each class, with its images at any depth.
#include <algorithm>

#include "base/text.h"
#include "data/classes.h"
#include "data/image_files.h"

namespace octavo {
namespace {

absl::StatusOr<pb::Index> ScanClassFolders(const Path& folder, bool skip) {
  ASSIGN_OR_RETURN(std::vector<ListedImage> images, ListImages(folder));
  std::vector<std::string> loose;
  std::erase_if(images, [&](const ListedImage& image) {
    if (image.name.find('/') != std::string::npos || image.bytes == 0) return false;
    loose.push_back(image.name);
    return true;
  });
  if (images.empty())
    return BadInput("%s has its images in no folders. Put each in a folder named for its class.",
                    folder.string());
  if (!skip) RETURN_IF_ERROR(CheckListed(folder, images));

  pb::Index index = IndexOfImages(images);
  ClassCollector classes;
  for (int i = 0; i < index.labels_size(); ++i) {
    const size_t slash = images[i].name.find('/');
    if (slash == std::string::npos) continue;
    const std::string name = images[i].name.substr(0, slash);
    if (!IsUtf8(name))
      return BadInput("The name of %s/%s is not UTF-8 text. Rename it.", folder.string(),
                      Shown(name));
    index.set_labels(i, classes.Add(name));
  }
  std::move(classes).Finish(index);
  if (!loose.empty())
    index.add_notices(absl::StrFormat("%s has images in no class's folder, which are not used: %s.",
                                      folder.string(), Listed(loose)));
  if (index.classes_size() <= 3 && std::ranges::count(index.classes(), "train") > 0)
    index.add_notices(absl::StrFormat(
        "%s has a class called 'train'. If that folder holds the classes, name it instead.",
        folder.string()));
  return index;
}

}  // namespace

absl::StatusOr<DatasetPtr> OpenImageFolder(const pb::Source::ImageFolder& spec,
                                           const DataContext& context) {
  const absl::StatusOr<IndexPtr> index =
      context.Index([&] { return ScanClassFolders(spec.path(), context.skip); });
  RETURN_IF_ERROR(context.Blame("image_folder", index.status()));
  return std::make_shared<ImageFiles>(spec.path(), *index);
}

absl::StatusOr<DatasetPtr> OpenImages(const Path& path, const DataContext& context) {
  const auto scan = [&]() -> absl::StatusOr<pb::Index> {
    if (!IsFolder(path)) return IndexOfImages({{path.filename()}});
    ASSIGN_OR_RETURN(const std::vector<ListedImage> images, ListImages(path));
    if (!context.skip) RETURN_IF_ERROR(CheckListed(path, images));
    return IndexOfImages(images);
  };
  ASSIGN_OR_RETURN(IndexPtr index, context.Index(scan));
  return std::make_shared<ImageFiles>(IsFolder(path) ? path : path.parent_path(), std::move(index));
}

}  // namespace octavo
