#include "data/images/resample.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <span>
#include <vector>

#include "base/tensor.h"

namespace octavo {
namespace {

constexpr int kWeightBits = 22;
constexpr int32_t kHalf = 1 << (kWeightBits - 1);

// A triangle filter along one axis of an image of `length` pixels.
struct Triangle {
  Triangle(const ViewAxis& of_view, int image_length, int decoded_length)
      : axis(of_view), length(decoded_length) {
    // A decoder shrinks by a power of two, and rounds the length up.
    const auto reduction =
        static_cast<double>(std::bit_ceil<uint64_t>(CeilDivide(image_length, decoded_length)));
    axis.begin /= reduction;
    axis.step /= reduction;
    radius = std::max(axis.step, 1.0);
  }

  int First(double centre) const { return Clipped(centre - radius + 0.5); }
  int End(double centre) const { return Clipped(centre + radius + 0.5); }
  int Clipped(double at) const { return static_cast<int>(std::clamp<double>(at, 0, length)); }

  // At least one pixel, even of a view that misses the image.
  std::pair<int, int> Span() const {
    const double a = axis.ToImage(0.5), b = axis.ToImage(axis.size - 0.5);
    const int first = std::min(First(std::min(a, b)), length - 1);
    return {first, std::max(End(std::max(a, b)), first + 1)};
  }

  ViewAxis axis;
  int length;
  double radius;
};

// Each output pixel weighs `taps` pixels from its `first` on. One count for all keeps the loops
// free of branches.
struct Weights {
  void Set(const Triangle& filter) {
    const int size = filter.axis.size, end = filter.Span().second;
    taps = 1;
    for (int i = 0; i < size; ++i) {
      const double centre = filter.axis.ToImage(i + 0.5);
      taps = std::max(taps, filter.End(centre) - filter.First(centre));
    }
    first.resize(size);
    values.assign(int64_t{size} * taps, 0);
    for (int i = 0; i < size; ++i) {
      const double centre = filter.axis.ToImage(i + 0.5);
      const int from = filter.First(centre), to = filter.End(centre);
      first[i] = std::min(from, end - taps);
      if (centre < 0 || centre > filter.length) continue;
      const auto weight = [&](int at) {
        return std::max(0.0, 1 - std::abs((at - centre + 0.5) * (1 / filter.radius)));
      };
      double total = 0;
      for (int at = from; at < to; ++at) total += weight(at);
      for (int at = from; at < to && total > 0; ++at) {
        values[int64_t{i} * taps + at - first[i]] =
            static_cast<int32_t>(0.5 + weight(at) / total * (1 << kWeightBits));
      }
    }
  }

  int taps = 0;
  std::vector<int> first;
  std::vector<int32_t> values;
};

// Four channels of a pixel at once. Fewer spill into the next pixel, which is written later.
template <int kTaps>
void ResampleRow(const uint8_t* row, int left, int64_t channels, const Weights& w, uint8_t* out) {
  using Lanes [[gnu::vector_size(16)]] = uint32_t;
  using Bytes [[gnu::vector_size(16)]] = uint8_t;
  const int taps = kTaps > 0 ? kTaps : w.taps;
  const int32_t* weights = w.values.data();
  for (const int first : std::span(w.first)) {
    const uint8_t* pixel = row + (first - left) * channels;
    for (int64_t c = 0; c < channels; c += 4) {
      Lanes sums = Lanes{} + kHalf;
      for (int tap = 0; tap < taps; ++tap) {
        uint32_t four = 0;
        std::memcpy(&four, pixel + tap * channels + c, sizeof four);
        sums +=
            ((Lanes{} + four) >> Lanes{0, 8, 16, 24} & 0xFF) * static_cast<uint32_t>(weights[tap]);
      }
      const auto bytes = reinterpret_cast<Bytes>(sums >> kWeightBits);
      const Bytes packed =
          __builtin_shufflevector(bytes, bytes, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12);
      std::memcpy(out + c, &packed, 4);
    }
    weights += taps;
    out += channels;
  }
}

template <int kTaps>
void MixRows(const uint8_t* __restrict rows, int64_t width, const int32_t* __restrict weights,
             int taps, uint8_t* __restrict out) {
  if constexpr (kTaps > 0) {
    for (int64_t i = 0; i < width; ++i) {
      int32_t sum = kHalf;
      for (int tap = 0; tap < kTaps; ++tap) sum += rows[tap * width + i] * weights[tap];
      out[i] = static_cast<uint8_t>(sum >> kWeightBits);
    }
  } else {
    thread_local std::vector<int32_t> memory;
    memory.assign(width, kHalf);
    int32_t* __restrict sums = memory.data();
    for (int tap = 0; tap < taps; ++tap) {
      for (int64_t i = 0; i < width; ++i) sums[i] += rows[tap * width + i] * weights[tap];
    }
    for (int64_t i = 0; i < width; ++i) out[i] = static_cast<uint8_t>(sums[i] >> kWeightBits);
  }
}

// Calls run(taps) with a constant for the common counts, and with 0 for the others.
template <class Run>
void WithTaps(int taps, Run run) {
  if (taps == 2) return run(std::integral_constant<int, 2>());
  if (taps == 3) return run(std::integral_constant<int, 3>());
  run(std::integral_constant<int, 0>());
}

void AcrossThenDown(const Picture& picture, const View& view, uint8_t* out) {
  thread_local Weights across, down;
  thread_local Picture rows;
  across.Set({view.x, view.image.width, picture.whole().width});
  down.Set({view.y, view.image.height, picture.whole().height});
  const Rect part = Footprint(view, picture.whole());
  rows.Reset({}, {0, part.top, view.x.size, part.bottom}, picture.channels());
  WithTaps(across.taps, [&](auto taps) {
    for (int y = part.top; y < part.bottom; ++y)
      ResampleRow<taps>(picture.At(part.left, y), part.left, picture.channels(), across,
                        rows.At(0, y));
  });
  const int64_t width = int64_t{view.x.size} * picture.channels();
  WithTaps(down.taps, [&](auto taps) {
    for (int64_t y = 0; y < view.y.size; ++y)
      MixRows<taps>(rows.At(0, down.first[y]), width, &down.values[y * down.taps], down.taps,
                    out + y * width);
  });
}

// Filters the middle axis of values[outer][length][inner].
std::vector<float> FilterAxis(const std::vector<float>& values, int length, int64_t inner,
                              const ViewAxis& axis) {
  Weights w;
  w.Set({axis, length, length});
  std::vector<float> filtered(values.size() / length * axis.size);
  float* out = filtered.data();
  for (size_t line = 0; line < values.size(); line += length * inner) {
    for (int64_t at = 0; at < axis.size; ++at, out += inner) {
      for (int64_t tap = 0; tap < w.taps; ++tap) {
        const float weight =
            std::ldexp(static_cast<float>(w.values[at * w.taps + tap]), -kWeightBits);
        const float* in = &values[line + (w.first[at] + tap) * inner];
        for (int64_t i = 0; i < inner; ++i) out[i] += weight * in[i];
      }
    }
  }
  return filtered;
}

[[gnu::target("avx2"), gnu::flatten]] void WithAvx2(const Picture& picture, const View& view,
                                                    uint8_t* out) {
  AcrossThenDown(picture, view, out);
}

}  // namespace

Rect Footprint(const View& view, Size whole) {
  const auto [left, right] = Triangle(view.x, view.image.width, whole.width).Span();
  const auto [top, bottom] = Triangle(view.y, view.image.height, whole.height).Span();
  return {left, top, right, bottom};
}

void Resample(const Picture& picture, const View& view, uint8_t* out) {
  (__builtin_cpu_supports("avx2") ? WithAvx2 : AcrossThenDown)(picture, view, out);
}

void Resample(const WidePicture& picture, const View& view, float* out) {
  const std::vector<float> rows =
      FilterAxis(picture.values, picture.size.width, picture.channels, view.x);
  std::ranges::copy(
      FilterAxis(rows, picture.size.height, int64_t{view.x.size} * picture.channels, view.y), out);
}

}  // namespace octavo
