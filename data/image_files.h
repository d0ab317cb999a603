#pragma once

#include "data/dataset.h"
#include "data/listing.h"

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

// Without labels.
pb::Index IndexOfImages(const std::vector<ListedImage>& images);

}  // namespace octavo
