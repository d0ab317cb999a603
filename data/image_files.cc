#include "data/image_files.h"

#include "base/hash.h"

namespace octavo {

absl::Status ImageFiles::CheckFile(int64_t i) const {
  const int64_t listed = index().sizes(static_cast<int>(i));
  std::error_code error;
  return listed == 0 || static_cast<int64_t>(std::filesystem::file_size(File(i), error)) == listed
             ? absl::OkStatus()
             : Changed(i);
}

pb::Index IndexOfImages(const std::vector<ListedImage>& images) {
  pb::Index index;
  for (const ListedImage& image : images) {
    index.add_names(image.name);
    index.add_labels(NAN);
    index.add_sizes(image.bytes);
    index.add_identities(Hash(image.name));
    index.set_fingerprint(Hash(absl::StrCat(image.name, " ", image.bytes), index.fingerprint()));
  }
  return index;
}

}  // namespace octavo
