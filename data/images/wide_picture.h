#pragma once

#include <vector>

#include "data/images/image_file.h"

namespace octavo {

// A whole image with all the bits that its file has. White is 255, as in a Picture.
struct WidePicture {
  Size size;
  int channels = 0;
  std::vector<float> values;
};

// Converts it to so many channels, as ConvertChannels does. Errors name the file.
absl::StatusOr<WidePicture> ReadWidePicture(const ImagePlace& place, int channels);

}  // namespace octavo
