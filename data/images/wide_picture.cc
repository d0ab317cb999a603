#include "data/images/wide_picture.h"

#include "data/images/colour.h"

namespace octavo {

absl::StatusOr<WidePicture> ReadWidePicture(const ImagePlace& place, int channels) {
  constexpr float kLevelsInByte = 257;
  thread_local std::string buffer;
  thread_local Picture decoded;
  ASSIGN_OR_RETURN(ImageFile file, ImageFile::Open(place, buffer, PixelForm::kWide));
  RETURN_IF_ERROR(file.Decode(AllOf(file.size()), decoded));
  const int width = file.is_png() ? 2 : 1, stored_channels = decoded.channels() / width;
  WidePicture picture = {file.size(), channels,
                         std::vector<float>(file.size().pixels() * channels)};
  const uint8_t* from = decoded.data();
  for (size_t at = 0; at < picture.values.size(); at += channels) {
    float pixel[4] = {};
    // A single byte stands for both the high and the low one.
    for (int c = 0; c < stored_channels; ++c, from += width)
      pixel[c] = static_cast<float>(from[0] << 8 | from[width - 1]) / kLevelsInByte;
    ConvertPixel(pixel, stored_channels, &picture.values[at], channels);
  }
  return picture;
}

}  // namespace octavo
