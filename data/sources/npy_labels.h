// The labels of samples, in a NumPy array.
#pragma once

#include "data/dataset.h"
#include "data/sources/npy_file.h"

namespace octavo {

// Adds them to the index of `count` samples.
absl::Status ScanLabels(const Path& given, int64_t count, const DataContext& context,
                        pb::Index& index);

// Labels that are an array for each sample. They stay in their file.
class NpyTargets {
 public:
  static absl::StatusOr<NpyTargets> Open(const Path& given, const DataContext& context);
  const Shape& shape() const { return shape_; }
  // Bytes of an image are pixels, and become shares of white.
  void Read(int64_t index, std::span<double> values) const;

 private:
  NpyFile array_;
  Shape shape_;
};

// Whether rows of 0 and 1 are not all one-hot.
bool HasSeveralClasses(const NpyFile& labels);

}  // namespace octavo
