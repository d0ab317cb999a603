#include "data/images/drawing.h"

#include <array>
#include <numeric>

#include "absl/strings/ascii.h"

namespace octavo {
namespace {

using Rgb = std::array<uint8_t, 3>;

// Five rows of three dots, an octal digit for each.
int GlyphOf(char c) {
  constexpr int kDigits[] = {075557, 026227, 071747, 071717, 055711,
                             074717, 074757, 071122, 075757, 075717};
  constexpr int kLetters[] = {025755, 065656, 034443, 065556, 074647, 074644, 034553,
                              055755, 072227, 011152, 055655, 044447, 057755, 065555,
                              025552, 065644, 025563, 065655, 034216, 072222, 055557,
                              055552, 055775, 055255, 055222, 071247};
  if (absl::ascii_isdigit(c)) return kDigits[c - '0'];
  if (absl::ascii_isalpha(c)) return kLetters[absl::ascii_toupper(c) - 'A'];
  return c == '%' ? 051245 : c == '-' ? 000700 : c == ' ' ? 0 : 000002;
}

void Paint(Picture& picture, int left, int top, int width, int height, Rgb colour) {
  for (int y = std::max(top, 0); y < std::min(top + height, picture.whole().height); ++y) {
    for (int x = std::max(left, 0); x < std::min(left + width, picture.whole().width); ++x)
      std::ranges::copy(colour, picture.At(x, y));
  }
}

Rgb Ink(int colour) {
  constexpr Rgb kColours[] = {{0, 90, 200},  {200, 60, 0},  {0, 130, 60},   {150, 40, 170},
                              {130, 100, 0}, {0, 125, 140}, {200, 20, 100}, {80, 80, 80}};
  return kColours[colour % std::size(kColours)];
}

int DotOn(const Picture& picture) {
  return std::max(1, std::min(picture.whole().width, picture.whole().height) / 240);
}

int Whole(double pixels) { return static_cast<int>(std::lround(pixels)); }

}  // namespace

void DrawBox(Picture& picture, const Box& box, int colour) {
  const int dot = DotOn(picture), left = Whole(box.left), top = Whole(box.top),
            width = Whole(box.width), height = Whole(box.height);
  for (const int y : {top, top + height - dot}) Paint(picture, left, y, width, dot, Ink(colour));
  for (const int x : {left, left + width - dot}) Paint(picture, x, top, dot, height, Ink(colour));
}

void DrawMask(Picture& picture, RunsView mask, int colour) {
  ForEachPixel(mask, picture.whole().height, [&](int x, int y) {
    uint8_t* rgb = picture.At(x, y);
    std::ranges::transform(Ink(colour), std::span(rgb, 3), rgb,
                           [](uint8_t ink, uint8_t own) { return std::midpoint(ink, own); });
  });
}

void DrawCaption(Picture& picture, const Box& box, int colour, const std::string& caption) {
  const int dot = DotOn(picture), length = (4 * static_cast<int>(caption.size()) + 1) * dot;
  int x = std::max(0, std::min(Whole(box.left), picture.whole().width - length));
  const int y = std::max(0, Whole(box.top) - 7 * dot);
  Paint(picture, x, y, length, 7 * dot, Ink(colour));
  for (const char c : caption) {
    for (int i = 0; i < 15; ++i) {
      if ((GlyphOf(c) >> (14 - i) & 1) != 0)
        Paint(picture, x + (1 + i % 3) * dot, y + (1 + i / 3) * dot, dot, dot, {255, 255, 255});
    }
    x += 4 * dot;
  }
}

}  // namespace octavo
