#include "models/rearrange.h"

namespace octavo {
namespace {

// Drops the axes of size 1, and makes one of those that stay side by side.
void MergeAxes(Shape& sizes, std::vector<int>& order) {
  for (int axis = static_cast<int>(sizes.size()) - 1; axis >= 0; --axis) {
    const auto place = std::ranges::find(order, axis);
    const bool follows = place != order.begin() && place[-1] == axis - 1;
    if (sizes[axis] != 1 && !follows) continue;
    if (follows) sizes[axis - 1] *= sizes[axis];
    sizes.erase(sizes.begin() + axis);
    order.erase(place);
    for (int& other : order) other -= other > axis ? 1 : 0;
    return MergeAxes(sizes, order);
  }
}

ValueId TransposeSample(ModelBuilder& b, ValueId x, std::vector<int> order) {
  for (int& axis : order) ++axis;
  return b.Op("transpose", {x}, TransposeAttrs{std::move(order)});
}

}  // namespace

ValueId Permute(ModelBuilder& b, ValueId x, Shape sizes, std::vector<int> order) {
  const Shape given_sizes = sizes;
  const std::vector<int> given_order = order;
  MergeAxes(sizes, order);
  if (sizes.size() <= 1) return x;
  if (b.SampleOf(x) == given_sizes) return TransposeSample(b, x, given_order);
  if (std::ssize(sizes) < kMaxRank) return TransposeSample(b, b.Reshape(x, sizes), order);
  // Too many axes for one op, so the first that is out of place moves on its own.
  const int to = order[0] == 0 ? 1 : 0, from = order[to];
  const auto begin = sizes.begin();
  x = Permute(b, x,
              {Elements({begin, begin + to}), Elements({begin + to, begin + from}), sizes[from],
               Elements({begin + from + 1, sizes.end()})},
              {0, 2, 1, 3});
  std::rotate(begin + to, begin + from, begin + from + 1);
  for (int& axis : order) axis = axis == from ? to : axis >= to && axis < from ? axis + 1 : axis;
  return Permute(b, x, std::move(sizes), std::move(order));
}

std::vector<int> MirroredPlaces(int size, int before, int after) {
  std::vector<int> places;
  for (int at = -before; at < size + after; ++at)
    places.push_back(at < size ? std::abs(at) : 2 * (size - 1) - at);
  return places;
}

PlainConvolution AsPlainConvolution(ModelBuilder& b, ValueId x, const WindowAttrs& transposed) {
  WindowAttrs window = {
      .kernel = transposed.kernel, .dilation = transposed.dilation, .groups = transposed.groups};
  Shape sample = b.SampleOf(x);
  for (int i = 0; i < 2; ++i) {
    const int gap = transposed.stride[i] - 1, reach = (window.kernel[i] - 1) * window.dilation[i];
    if (gap > 0) {
      const Shape lines = {Elements({sample.begin(), sample.begin() + i + 1}), 1,
                           Elements({sample.begin() + i + 1, sample.end()})};
      sample[i] *= transposed.stride[i];
      x = b.Reshape(b.Op("pad", {b.Reshape(x, lines)}, PadAttrs{{0, 0, 0, gap}}), sample);
    }
    const int before = reach - transposed.pads[i], after = reach - transposed.pads[2 + i] - gap;
    window.pads[i] = std::max(before, 0);
    window.pads[2 + i] = std::max(after, 0);
    if (before >= 0 && after >= 0) continue;
    sample[i] += std::min(before, 0) + std::min(after, 0);
    x = b.Op("slice", {x}, SliceAttrs{1 + i, std::max(-before, 0), static_cast<int>(sample[i])});
  }
  return {x, window};
}

}  // namespace octavo
