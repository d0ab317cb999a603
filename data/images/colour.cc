#include "data/images/colour.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace octavo {
namespace {

constexpr std::array<float, 3> kLuma = {0.299F, 0.587F, 0.114F};

uint8_t GreyOf(const uint8_t* pixel, int channels) {
  if (channels < 3) return pixel[0];
  return (pixel[0] * 19595 + pixel[1] * 38470 + pixel[2] * 7471 + 0x8000) >> 16;
}

float GreyOf(const float* pixel, int channels) {
  return channels < 3 ? pixel[0] : pixel[0] * kLuma[0] + pixel[1] * kLuma[1] + pixel[2] * kLuma[2];
}

template <class Level>
Level ToLevel(float value) {
  return static_cast<Level>(
      std::clamp(value + (std::is_integral_v<Level> ? 0.5F : 0), 0.0F, 255.0F));
}

template <class Level>
void ConvertOne(const Level* from, int before, Level* to, int channels) {
  if (channels < 3) to[0] = GreyOf(from, before);
  for (int c = 0; channels >= 3 && c < 3; ++c) to[c] = from[before < 3 ? 0 : c];
  if (channels % 2 == 0) to[channels - 1] = before % 2 == 0 ? from[before - 1] : UINT8_MAX;
}

// Keeps each colour's grey, and scales and turns the rest about the grey axis.
std::array<std::array<float, 3>, 3> ChromaMatrix(float saturation, float turns) {
  const float along = std::cos(2 * std::numbers::pi_v<float> * turns);
  const float around =
      std::sin(2 * std::numbers::pi_v<float> * turns) * std::numbers::inv_sqrt3_v<float>;
  std::array<std::array<float, 3>, 3> matrix = {};
  for (int from = 0; from < 3; ++from) {
    std::array<float, 3> turned = {};
    turned[from] = along;
    turned[(from + 1) % 3] = around;
    turned[(from + 2) % 3] = -around;
    const float grey = turned[0] * kLuma[0] + turned[1] * kLuma[1] + turned[2] * kLuma[2];
    for (int to = 0; to < 3; ++to)
      matrix[to][from] = kLuma[from] + saturation * (turned[to] - grey);
  }
  return matrix;
}

}  // namespace

void ConvertChannels(Picture& picture, int channels) {
  const int before = picture.channels();
  if (before == channels) return;
  thread_local Picture converted;
  converted.Reset(picture.whole(), picture.held(), channels);
  const uint8_t* from = picture.data();
  for (uint8_t *to = converted.data(), *end = to + converted.bytes(); to < end;
       to += channels, from += before)
    ConvertOne(from, before, to, channels);
  std::swap(picture, converted);
}

void ConvertPixel(const float* from, int before, float* to, int channels) {
  ConvertOne(from, before, to, channels);
}

template <class Level>
void JitterColours(const pb::Augment::ColorJitter& most, Random random, Size size, int channels,
                   Level* pixels) {
  const auto within = [&](double amount, int draw) {
    return static_cast<float>(amount) * (2 * random.Uniform(draw) - 1);
  };
  Level* const end = pixels + size.pixels() * channels;
  double greys = 0;
  for (const Level* pixel = pixels; pixel < end; pixel += channels)
    greys += GreyOf(pixel, channels);
  const float brightness = 1 + within(most.brightness(), 0),
              contrast = 1 + within(most.contrast(), 1);
  const float mean = static_cast<float>(greys) / static_cast<float>(size.pixels());
  const float gain = brightness * contrast, offset = brightness * (1 - contrast) * mean;
  const auto matrix = ChromaMatrix(1 + within(most.saturation(), 2), within(most.hue(), 3));
  for (Level* pixel = pixels; pixel < end; pixel += channels) {
    const float first = pixel[0];
    if (channels < 3) {
      pixel[0] = ToLevel<Level>(gain * first + offset);
      continue;
    }
    const float green = pixel[1], blue = pixel[2];
    for (int c = 0; c < 3; ++c)
      pixel[c] = ToLevel<Level>(
          gain * (matrix[c][0] * first + matrix[c][1] * green + matrix[c][2] * blue) + offset);
  }
}

template void JitterColours(const pb::Augment::ColorJitter&, Random, Size, int, uint8_t*);
template void JitterColours(const pb::Augment::ColorJitter&, Random, Size, int, float*);

}  // namespace octavo
