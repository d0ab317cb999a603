// Ways to move an activation's values that take several ops.
#pragma once

#include "models/builder.h"

namespace octavo {

// Sees a sample of `x` as having `sizes`, of any number, and brings those axes into `order`. The
// shape of the result is any that takes the fewest ops.
ValueId Permute(ModelBuilder& b, ValueId x, Shape sizes, std::vector<int> order);

// For each place of an axis of `size` with so many more before and after it, the place that it
// mirrors. The edges are not repeated.
std::vector<int> MirroredPlaces(int size, int before, int after);

// The plain convolution that equals a transposed one, once its filters are turned by half a circle.
// It serves those with groups or a dilation, which LiteRT's operator lacks.
struct PlainConvolution {
  ValueId x;  // The input, spread out with zeros.
  WindowAttrs window;
};
PlainConvolution AsPlainConvolution(ModelBuilder& b, ValueId x, const WindowAttrs& transposed);

}  // namespace octavo
