#include "data/sources/image_files.h"

#include "base/hash.h"

namespace octavo {

absl::Status ImageFiles::CheckFile(int64_t i) const {
  const int64_t listed = index().sizes(static_cast<int>(i));
  std::error_code error;
  return listed == 0 || static_cast<int64_t>(std::filesystem::file_size(File(i), error)) == listed
             ? absl::OkStatus()
             : Changed(i);
}

uint64_t ContentHash(const Path& file) {
  constexpr int64_t kPartBytes = 4096;
  const absl::StatusOr<InputFile> input = InputFile::Open(file);
  if (!input.ok()) return Hash(file.filename().native());  // It is reported when it is decoded.
  const int64_t count = std::min(input->size(), kPartBytes);
  std::string start, end;
  input->Read(0, count, start).IgnoreError();
  input->Read(input->size() - count, count, end).IgnoreError();
  return Hash(end, Hash(start, input->size()));
}

pb::Index IndexOfImages(const Path& folder, const std::vector<ListedImage>& images,
                        const DataContext& context) {
  constexpr int64_t kMostOpened = 10'000;
  const int64_t stride = CeilDivide(std::ssize(images), kMostOpened);
  const bool by_content = context.version != DataVersion::kFirst;
  pb::Index index;
  for (int64_t i = 0; i < std::ssize(images); ++i) {
    const ListedImage& image = images[i];
    const bool is_sampled = by_content && i % stride == 0, is_split = by_content && context.holdout;
    const uint64_t content = is_sampled || is_split ? ContentHash(folder / image.name) : 0;
    index.add_names(image.name);
    index.add_labels(NAN);
    index.add_sizes(image.bytes);
    index.add_identities(is_split ? content : Hash(image.name));
    index.set_fingerprint(Hash(absl::StrCat(image.name, " ", image.bytes),
                               index.fingerprint() + (is_sampled ? content : 0)));
  }
  return index;
}

}  // namespace octavo
