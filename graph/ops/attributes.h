// The attributes that only ops have. Those that kernels share are in kernels/attribute_types.h.
// Their names and defaults are part of the checkpoint format.
#pragma once

#include "kernels/attribute_types.h"

namespace octavo {

struct LeakyReluAttrs {
  double slope = 0;
  OCTAVO_ATTRIBUTES(slope)
};

struct MeanAttrs {
  std::array<int, 2> axes = {0, 0};  // The first and the last. The batch is axis 0.
  OCTAVO_ATTRIBUTES(axes)
};

struct PadAttrs {
  std::array<int, 4> pads = {};  // Top, left, bottom and right.
  OCTAVO_ATTRIBUTES(pads)
};

struct ReshapeAttrs {
  Shape shape;  // Of a sample. One size may be -1.
  OCTAVO_ATTRIBUTES(shape)
};

struct SliceAttrs {
  int axis = 0;  // The batch is axis 0.
  int begin = 0, size = 0;
  OCTAVO_ATTRIBUTES(axis, begin, size)
};

struct GatherAttrs {
  int axis = 0;  // The batch is axis 0.
  std::vector<int> indices;
  OCTAVO_ATTRIBUTES(axis, indices)
};

struct ConcatAttrs {
  int axis = 0;  // The batch is axis 0, which stands for the last one here.
  OCTAVO_ATTRIBUTES(axis)
  int AxisOf(const Shape& shape) const {
    return axis != 0 ? axis : static_cast<int>(shape.size()) - 1;
  }
};

struct DenseAttrs {
  bool transposed =
      false;  // Whether the weights are [inputs, outputs], as those of a tied decoder.
  OCTAVO_ATTRIBUTES(transposed)
};

// Which points of a resize's two images coincide.
enum class Alignment {
  kFirstPixels,  // The first pixels' positions.
  kEdges,        // The images' edges; also called half-pixel centres.
  kCorners,      // The first pixels' centres, and the last ones'.
};

// Pairs are the height and the width.
struct ResizeAttrs {
  std::array<double, 2> scale = {1, 1};
  std::array<int, 2> size = {0, 0};  // Unless it is 0, it takes the place of the scale.
  Alignment alignment = Alignment::kFirstPixels;
  OCTAVO_ATTRIBUTES(scale, size, alignment)
};

}  // namespace octavo
