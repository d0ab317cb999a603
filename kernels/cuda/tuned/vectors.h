// A thread of a tuned kernel works on eight neighbouring channels at a time.
#pragma once

#include "kernels/cuda/divisor.h"
#include "kernels/portable/window.h"
#include "kernels/tuned_shapes.h"

namespace octavo::gpu {

template <class T>
using Channels = T[kVectorChannels];

template <int kCount>
OCTAVO_DEVICE uint32_t ByteOf(const Words<kCount>& words, int i) {
  return PickBytes(words.word[i / 4], 0, 0x4440 + i % 4);
}

// The lowest bytes of four words.
OCTAVO_DEVICE uint32_t JoinBytes(uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
  return PickBytes(PickBytes(a, b, 0x0040), PickBytes(c, d, 0x0040), 0x5410);
}

template <class T>
OCTAVO_DEVICE void StoreBytes(uint8_t* to, const Channels<T>& v) {
  Store(to, Words<2>{JoinBytes(v[0], v[1], v[2], v[3]), JoinBytes(v[4], v[5], v[6], v[7])});
}

OCTAVO_DEVICE uint32_t InEachByte(float value) { return static_cast<uint32_t>(value) * 0x01010101; }

// Eight values of 16 or 32 bits, as they lie in memory.
template <class T>
struct Packed {
  static constexpr int kParts = sizeof(T) / 2;

  OCTAVO_DEVICE static Packed From(const T* from) {
    Packed packed;
    OCTAVO_UNROLL
    for (int i = 0; i < kParts; ++i) packed.parts[i] = Load<4>(from + 4 * i);
    return packed;
  }

  // A bf16 value comes as a float.
  OCTAVO_DEVICE auto operator[](int i) const {
    if constexpr (kParts == 1) {
      const uint32_t pair = parts[0].word[i / 2];
      return BitCast<float>(i % 2 == 0 ? pair << 16 : pair & 0xFFFF0000);
    } else {
      return BitCast<T>(parts[i / 4].word[i % 4]);
    }
  }

  Words<4> parts[kParts] = {};
};

OCTAVO_DEVICE void StoreChannels(BFloat16* to, const Channels<float>& v) {
  Store(to, Words<4>{NarrowPair(v[0], v[1]), NarrowPair(v[2], v[3]), NarrowPair(v[4], v[5]),
                     NarrowPair(v[6], v[7])});
}

template <class T>
OCTAVO_DEVICE void StoreChannels(T* to, const Channels<T>& v) {
  OCTAVO_UNROLL
  for (int i = 0; i < kVectorChannels; i += 4) {
    Store(to + i, Words<4>{BitCast<uint32_t>(v[i]), BitCast<uint32_t>(v[i + 1]),
                           BitCast<uint32_t>(v[i + 2]), BitCast<uint32_t>(v[i + 3])});
  }
}

OCTAVO_DEVICE bool Within(int position, int extent) {
  return static_cast<uint32_t>(position) < static_cast<uint32_t>(extent);
}

// Finds a pixel from its number in a batch of images.
class PixelFinder {
 public:
  PixelFinder(int64_t height, int64_t width) : height_(height), width_(width) {}

  OCTAVO_DEVICE Pixel operator()(int index) const {
    const auto [line, x] = width_.Divide(index);
    const auto [image, y] = height_.Divide(line);
    return {image, y, x};
  }

 private:
  Divisor height_, width_;
};

// Gives each thread eight channels of a few pixels, one below the other. It keeps its constants in
// registers along the way, and windows that overlap find their rows in the first-level cache.
class Strips {
 public:
  static constexpr int kThreads = 128;

  // Threads past the last strip get one with no rows.
  struct Strip {
    int image, first_y, end_y, x, channel;
  };

  Strips(int images, int height, int width, int channels, int most_rows)
      : images_(images),
        height_(height),
        rows_(static_cast<int>(CeilDivide(height, CeilDivide(height, most_rows)))),
        vectors_(channels / kVectorChannels),
        find_(CeilDivide(height, rows_), width),
        blocks_(static_cast<int>(CeilDivide(
            images * CeilDivide(height, rows_) * width * (channels / kVectorChannels), kThreads))) {
  }

  Blocks blocks() const { return {blocks_}; }

  OCTAVO_DEVICE Strip OfThisThread() const {
    const auto [strip, vector] = vectors_.Divide(ThisBlock().x * kThreads + ThisThread());
    const Pixel p = find_(strip);
    return {p.image, p.y * rows_, p.image < images_ ? Min(height_, (p.y + 1) * rows_) : 0, p.x,
            vector * kVectorChannels};
  }

 private:
  int images_, height_, rows_;
  Divisor vectors_;
  PixelFinder find_;
  int blocks_;
};

}  // namespace octavo::gpu
