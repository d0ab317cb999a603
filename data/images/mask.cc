#include "data/images/mask.h"

#include <cmath>

#include "data/images/image_file.h"

namespace octavo {

absl::StatusOr<Mask> ReadMask(const Path& path) {
  thread_local std::string buffer;
  thread_local Picture picture;
  ASSIGN_OR_RETURN(ImageFile file, ImageFile::Open(path, buffer, ImageFile::kStoredValues));
  RETURN_IF_ERROR(file.Decode(AllOf(file.size()), picture));
  Mask mask = {file.size(), std::vector<uint16_t>(file.size().pixels())};
  const int bytes = picture.channels(), width = bytes % 2 == 0 ? 2 : 1;
  const uint8_t* pixel = picture.data();
  for (uint16_t& value : mask.values) {
    value = width == 1 ? pixel[0] : pixel[0] << 8 | pixel[1];
    if (!std::equal(pixel + width, pixel + bytes, pixel))
      return BadInput(
          "%s: it has colours, but a mask holds a class's number for each pixel. Save it as grey, "
          "or with a palette.",
          path.string());
    pixel += bytes;
  }
  return mask;
}

void SampleMask(const Mask& mask, const View& view, const std::vector<int32_t>& labels,
                int32_t* out) {
  const auto nearest = [](const ViewAxis& axis, int at, int length) {
    const double place = std::floor(axis.ToImage(at + 0.5));
    return place >= 0 && place < length ? static_cast<int64_t>(place) : -1;
  };
  std::vector<int64_t> columns(view.x.size);
  for (int x = 0; x < view.x.size; ++x) columns[x] = nearest(view.x, x, mask.size.width);
  for (int y = 0; y < view.y.size; ++y) {
    const int64_t row = nearest(view.y, y, mask.size.height);
    for (const int64_t column : columns)
      *out++ = row < 0 || column < 0 ? -1 : labels[mask.values[row * mask.size.width + column]];
  }
}

absl::Status CheckMaskSize(const Path& path, Size mask, Size image) {
  if (mask == image) return absl::OkStatus();
  return BadInput(
      "%s: it has %dx%d pixels, and its image %dx%d. Give both one size and one orientation.",
      path.string(), mask.width, mask.height, image.width, image.height);
}

}  // namespace octavo
