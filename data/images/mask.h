#pragma once

#include <vector>

#include "base/files.h"
#include "data/images/view.h"

namespace octavo {

// A number for each pixel of an image.
struct Mask {
  Size size;
  std::vector<uint16_t> values;
};

// A PNG file's palette indices or grey values, as they are stored. Errors name the file.
absl::StatusOr<Mask> ReadMask(const Path& path);

// Writes labels[value] for the pixel nearest to each of the view's, and -1 outside the image.
void SampleMask(const Mask& mask, const View& view, const std::vector<int32_t>& labels,
                int32_t* out);

absl::Status CheckMaskSize(const Path& path, Size mask, Size image);

}  // namespace octavo
