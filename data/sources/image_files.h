#pragma once

#include "data/dataset.h"
#include "data/sources/listing.h"

namespace octavo {

// The images that an index names, under a folder.
class ImageFiles : public IndexedDataset {
 public:
  ImageFiles(Path folder, IndexPtr index)
      : IndexedDataset({}, std::move(index)), folder_(std::move(folder)) {}
  Path File(int64_t i) const override { return folder_ / Name(i); }
  absl::Status CheckFile(int64_t i) const override;

 private:
  Path folder_;
};

// Without labels. The fingerprint covers the names and sizes of all images, and the content of an
// even spread of them.
pb::Index IndexOfImages(const Path& folder, const std::vector<ListedImage>& images,
                        const DataContext& context);

// Of a file's size, start and end. Compression carries any change of pixels to the end of a JPEG
// file, and a checksum to that of a PNG file.
uint64_t ContentHash(const Path& file);

}  // namespace octavo
