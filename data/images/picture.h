#pragma once

#include <cstdint>
#include <memory>

#include "base/tensor.h"

namespace octavo {

struct Size {
  int width = 0, height = 0;
  int64_t pixels() const { return int64_t{width} * height; }
  bool operator==(const Size&) const = default;
};

// Of a sample's shape.
inline Size SizeOfImage(const Shape& shape) {
  return {static_cast<int>(shape[1]), static_cast<int>(shape[0])};
}

// The columns [left, right) of the rows [top, bottom).
struct Rect {
  int left = 0, top = 0, right = 0, bottom = 0;
  Size size() const { return {right - left, bottom - top}; }
};

inline Rect AllOf(Size size) { return {0, 0, size.width, size.height}; }

// A part of an image, with a byte for each channel: grey, grey and alpha, RGB or RGBA.
class Picture {
 public:
  // So many bytes after the last pixel may be read and written too.
  static constexpr int64_t kSlack = 4;

  // Leaves the pixels undefined. The memory is kept for later pictures.
  void Reset(Size whole, Rect held, int channels) {
    whole_ = whole;
    held_ = held;
    channels_ = channels;
    if (bytes() + kSlack <= capacity_) return;
    pixels_ = std::make_unique_for_overwrite<uint8_t[]>(bytes() + kSlack);
    capacity_ = bytes() + kSlack;  // Not before, since the allocation may fail.
  }
  void Reset(Size whole, int channels) { Reset(whole, AllOf(whole), channels); }

  Size whole() const { return whole_; }
  Rect held() const { return held_; }
  int channels() const { return channels_; }
  int64_t bytes() const { return held_.size().pixels() * channels_; }
  uint8_t* data() { return pixels_.get(); }
  const uint8_t* data() const { return pixels_.get(); }
  // `x` and `y` count in the whole image.
  uint8_t* At(int x, int y) { return data() + Offset(x, y); }
  const uint8_t* At(int x, int y) const { return data() + Offset(x, y); }

 private:
  int64_t Offset(int x, int y) const {
    return (int64_t{y - held_.top} * held_.size().width + x - held_.left) * channels_;
  }

  Size whole_;
  Rect held_;
  int channels_ = 0;
  int64_t capacity_ = 0;
  std::unique_ptr<uint8_t[]> pixels_;
};

}  // namespace octavo
