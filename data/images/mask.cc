#include "data/images/mask.h"

#include <cmath>

#include "data/images/image_file.h"

namespace octavo {

int32_t StoredMask::ColourOf(int32_t value) const {
  if (!palette.empty()) return value < std::ssize(palette) ? MaskValueOf(palette[value]) : 0;
  if (IsColourValue(value)) return value;
  // A level that 8 bits cannot show stays as it is.
  const int32_t white = (1 << bits) - 1;
  return value * UINT8_MAX % white == 0 ? value * UINT8_MAX / white : value;
}

absl::StatusOr<StoredMask> ReadStoredMask(const Path& path) {
  thread_local std::string buffer;
  thread_local Picture picture;
  ASSIGN_OR_RETURN(ImageFile file, ImageFile::Open({path}, buffer, PixelForm::kStored));
  RETURN_IF_ERROR(file.Decode(AllOf(file.size()), picture));
  StoredMask mask = {file.size(), std::vector<int32_t>(file.size().pixels()), file.bits(),
                     file.palette()};
  const ptrdiff_t bytes = picture.channels(), width = file.bits() == 16 ? 2 : 1;
  const uint8_t* pixel = picture.data();
  for (int32_t& value : mask.values) {
    const bool is_grey = std::equal(pixel + width, pixel + bytes, pixel);
    value = !is_grey     ? MaskValueOf({pixel[0], pixel[width], pixel[2 * width]})
            : width == 1 ? pixel[0]
                         : pixel[0] << 8 | pixel[1];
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
    for (const int64_t column : columns) {
      const uint16_t place =
          row < 0 || column < 0 ? Mask::kIgnored : mask.classes[row * mask.size.width + column];
      *out++ = place == Mask::kIgnored ? -1 : labels[place];
    }
  }
}

absl::Status CheckMaskSize(const Path& path, Size mask, Size image) {
  if (mask == image) return absl::OkStatus();
  return BadInput(
      "%s: it has %dx%d pixels, and its image %dx%d. Give both one size and one orientation.",
      path.string(), mask.width, mask.height, image.width, image.height);
}

}  // namespace octavo
