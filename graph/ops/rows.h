// For ops that move or mix the rows of each sample: see kernels/portable/rearrange.h.
#pragma once

#include "graph/ops/op.h"

namespace octavo {

// Row i of the result, which has the given shape, is row from[i] of `x`, or zeros for -1. Quantized
// values keep their scale and zero point.
ValueId PickRows(StepGraph& g, ValueId x, const Shape& shape, int64_t width,
                 const std::vector<int32_t>& from);

struct RowTerm {
  int32_t to, from;
  float weight;
};

// Each row of the result is the sum of its terms, in the order given.
ValueId MixRows(StepGraph& g, ValueId x, const Shape& shape, int64_t width,
                std::vector<RowTerm> terms, const std::string& kernel = "mix_rows");

// For each pixel of an image, the pixel of another of `columns` columns that it comes from, given
// that for its row and for its column; -1 if either is.
std::vector<int32_t> PixelTable(const std::vector<int32_t>& rows,
                                const std::vector<int32_t>& columns_from, int64_t columns);

// Images with `before` and `after` zeros around each axis, of which negative ones crop, and with
// `stride` - 1 between their pixels. Each holds a number for the height and one for the width.
struct Spacing {
  std::array<int64_t, 2> before, after, stride = {1, 1};
  Shape Of(Shape x) const;
};
ValueId Spaced(StepGraph& g, ValueId x, const Spacing& spacing);

}  // namespace octavo
