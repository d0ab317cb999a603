#pragma once

#include <span>

#include "base/files.h"

namespace octavo {

// A mask of one value for each pixel. Values of 0 and 255 are written as grey, others up to 255 as
// the indices of a palette of distinct colours, greater ones in 16 bits, and colours as themselves.
absl::Status WriteMask(const Path& path, int width, std::span<const int32_t> values,
                       std::span<const int32_t> possible);

absl::StatusOr<std::string> RgbAsPng(int width, int height, const uint8_t* pixels);
absl::Status WriteRgb(const Path& path, int width, int height, const uint8_t* pixels);

}  // namespace octavo
