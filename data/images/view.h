// Where a sample lies in its image. All resizes, crops, shifts and flips of a sample fold into one
// view, so the pixels are resampled once, and whatever else lies on the image can follow them.
#pragma once

#include "base/boxes.h"
#include "data/images/picture.h"

namespace octavo {

struct ViewAxis {
  double begin = 0;  // In the image's pixels, like `step`.
  double step = 1;
  int size = 0;
  bool flipped = false;

  double extent() const { return step * size; }
  // Coordinates are those of pixels' edges: the first pixel spans 0 to 1.
  double ToImage(double at) const { return begin + step * (flipped ? size - at : at); }
  double FromImage(double at) const {
    return flipped ? size - (at - begin) / step : (at - begin) / step;
  }

  void Resize(int to) {
    step = extent() / to;
    size = to;
  }
  // The crop may reach past the view, and past the image.
  void Crop(int from, int count) {
    begin += step * (flipped ? size - from - count : from);
    size = count;
  }
};

struct View {
  Size image;
  ViewAxis x, y;

  static View Whole(Size image) { return {image, {.size = image.width}, {.size = image.height}}; }
  Size size() const { return {x.size, y.size}; }
  Frame frame() const {
    const auto whole = [](Size size) { return Box{0, 0, 1.0 * size.width, 1.0 * size.height}; };
    const auto axis = [](const ViewAxis& a) {
      return Frame::Axis{a.ToImage(0), a.flipped ? -a.step : a.step};
    };
    return {whole(image), whole(size()), axis(x), axis(y)};
  }
};

}  // namespace octavo
