#include "formats/png_writer.h"

#include <png.h>

#include <algorithm>

#include "base/mask_values.h"

namespace octavo {
namespace {

// The colours of PASCAL VOC: an index's bits go to red, green and blue in turn, from the top.
std::vector<uint8_t> Palette() {
  std::vector<uint8_t> colours(size_t{3} * 256);
  for (int index = 0; index < 256; ++index) {
    for (int bit = 0; bit < 8; ++bit)
      colours[3 * index + bit % 3] |= (index >> bit & 1) << (7 - bit / 3);
  }
  return colours;
}

absl::StatusOr<std::string> EncodePng(png_image image, const void* pixels) {
  image.version = PNG_IMAGE_VERSION;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(size, '\0');
  if (png_image_write_to_memory(&image, file.data(), &size, 0, pixels, 0, Palette().data()) == 0)
    return BadInput("Cannot make a PNG file: %s.", image.message);
  return file.substr(0, size);
}

absl::Status WritePng(const Path& path, const absl::StatusOr<std::string>& file) {
  return file.ok() ? WriteFile(path, *file) : At(path.string(), file.status());
}

}  // namespace

absl::Status WriteMask(const Path& path, int width, std::span<const int32_t> values,
                       std::span<const int32_t> possible) {
  if (std::ranges::any_of(possible, IsColourValue)) {
    std::vector<Rgb> colours(values.size());
    std::ranges::transform(values, colours.begin(), RgbOf);
    return WriteRgb(path, width, static_cast<int>(values.size() / width), colours[0].data());
  }
  const bool wide = std::ranges::max(possible) > UINT8_MAX,
             grey = std::ranges::max(possible) == UINT8_MAX;
  png_image image = {.width = static_cast<png_uint_32>(width),
                     .height = static_cast<png_uint_32>(values.size() / width),
                     .colormap_entries = 256};
  image.format = wide ? PNG_FORMAT_LINEAR_Y : grey ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB_COLORMAP;
  const std::vector<uint8_t> narrow(values.begin(), values.end());
  const std::vector<uint16_t> levels(values.begin(), values.end());
  return WritePng(path,
                  EncodePng(image, wide ? static_cast<const void*>(levels.data()) : narrow.data()));
}

absl::StatusOr<std::string> RgbAsPng(int width, int height, const uint8_t* pixels) {
  return EncodePng({.width = static_cast<png_uint_32>(width),
                    .height = static_cast<png_uint_32>(height),
                    .format = PNG_FORMAT_RGB,
                    .flags = PNG_IMAGE_FLAG_FAST},
                   pixels);
}

absl::Status WriteRgb(const Path& path, int width, int height, const uint8_t* pixels) {
  return WritePng(path, RgbAsPng(width, height, pixels));
}

}  // namespace octavo
