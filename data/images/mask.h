#pragma once

#include <vector>

#include "base/files.h"
#include "base/mask_values.h"
#include "data/images/view.h"

namespace octavo {

// A PNG file's pixels, in the form of base/mask_values.h.
struct StoredMask {
  // How a pixel of that value looks, whatever the file's palette and depth.
  int32_t ColourOf(int32_t value) const;

  Size size;
  std::vector<int32_t> values;  // Palette indices, grey levels of `bits`, or colours.
  int bits = 8;
  std::vector<Rgb> palette;
};

// Errors name the file.
absl::StatusOr<StoredMask> ReadStoredMask(const Path& path);

// For each pixel of an image, a place among its data set's classes.
struct Mask {
  static constexpr uint16_t kIgnored = UINT16_MAX;

  Size size;
  std::vector<uint16_t> classes;
};

// Writes labels[class] for the pixel nearest to each of the view's, and -1 if that is ignored or
// outside the image.
void SampleMask(const Mask& mask, const View& view, const std::vector<int32_t>& labels,
                int32_t* out);

absl::Status CheckMaskSize(const Path& path, Size mask, Size image);

}  // namespace octavo
