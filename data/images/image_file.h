#pragma once

#include <memory>
#include <string_view>

#include "base/files.h"
#include "data/images/decoder.h"

namespace octavo {

enum class ImageFormat { kNone, kJpeg, kPng, kOther };
// By a file's first 16 bytes.
ImageFormat FormatOf(std::string_view start);

// A file, or so many bytes of an archive, for which `path` is then a name in messages.
struct ImagePlace {
  Path path, archive;
  int64_t offset = 0, bytes = 0;
};

// A JPEG or PNG file, whatever its name, turned upright by its EXIF orientation. Errors name it.
class ImageFile {
 public:
  static constexpr int64_t kMostPixels = 200'000'000;

  // Reads the file into `buffer`, which must outlive the result, and takes no memory for pixels.
  static absl::StatusOr<ImageFile> Open(const ImagePlace& place, std::string& buffer,
                                        PixelForm form = PixelForm::kBytes);

  Size size() const { return Upright(stored_); }
  bool is_png() const { return is_png_; }
  int bits() const { return bits_; }
  const std::vector<Rgb>& palette() const { return palette_; }
  // Has the decoder shrink the image by up to `spare`, if it can. Returns the new size.
  Size Reduce(double spare);
  // Decodes at least `part`, with the channels that the file has. Call it once.
  absl::Status Decode(Rect part, Picture& out);

 private:
  Size Upright(Size size) const { return orientation_ > 4 ? Size{size.height, size.width} : size; }
  Size Reduced() const;

  Path path_;
  std::unique_ptr<Decoder> decoder_;
  Size stored_;
  int orientation_ = 1, reduction_ = 1, most_reduction_ = 1, bits_ = 8;
  bool is_png_ = false;
  std::vector<Rgb> palette_;
};

}  // namespace octavo
