#pragma once

#include "data/images/view.h"
#include "data/images/wide_picture.h"

namespace octavo {

// Both take the view's image as it is, or as a decoder has shrunk it.

// The pixels that Resample reads of an image decoded at the size `whole`.
Rect Footprint(const View& view, Size whole);

// Writes the view's pixels to `out`, with the arithmetic of Pillow's antialiased bilinear resize.
// What lies outside the image is black.
void Resample(const Picture& picture, const View& view, uint8_t* out);
// The same without rounding.
void Resample(const WidePicture& picture, const View& view, float* out);

}  // namespace octavo
