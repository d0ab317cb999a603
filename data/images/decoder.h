// What the readers of image formats have in common. An error is a sentence about "it".
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "base/mask_values.h"
#include "base/status.h"
#include "data/images/picture.h"

namespace octavo {

class Decoder {
 public:
  struct Header {
    Size size;              // As stored.
    std::string_view exif;  // From its byte-order mark on; may be empty.
    int most_reduction = 1;
    int bits = 8;              // Of a stored sample.
    std::vector<Rgb> palette;  // If the samples are indices.
  };

  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  // Call each once, in this order.
  virtual absl::StatusOr<Header> ReadHeader() = 0;
  // Decodes at least `part` of the image, shrunk by a power of two, with the channels that it has.
  // The pixels do not depend on `part`.
  virtual absl::Status Decode(int reduction, Rect part, Picture& out) = 0;
};

// What a PNG file's pixels are decoded to. Each byte of a 16-bit sample is a channel, high first.
enum class PixelForm {
  kBytes,
  kWide,    // 16 bits, whatever the file has.
  kStored,  // Palette indices and samples as they are, without alpha.
};

// `file` must outlive the decoder.
std::unique_ptr<Decoder> NewJpegDecoder(std::string_view file);
std::unique_ptr<Decoder> NewPngDecoder(std::string_view file, PixelForm form);

}  // namespace octavo
