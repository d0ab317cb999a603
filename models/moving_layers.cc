#include "models/moving_layers.h"

#include <set>

#include "graph/ops/ops.h"
#include "models/rearrange.h"

namespace octavo {
namespace {

// A job calls the last three axes of a sample height, width and channels, whatever its rank.
absl::StatusOr<int> AxisNamed(const ModelBuilder& b, ValueId x, int name) {
  const Shape sample = SampleShape(b.graph().shape(x));
  const int axis = static_cast<int>(sample.size()) - (pb::Layer::Mean::CHANNELS - name);
  if (axis >= 1) return axis;
  if (sample.size() == 1) return BadInput("its input is a vector, which has only channels.");
  return BadInput("its input is %s, which has only a width and channels.", ToString(sample));
}

absl::StatusOr<MeanAttrs> NeighbouringAxes(const ModelBuilder& b, ValueId x,
                                           const std::set<int>& axes) {
  ASSIGN_OR_RETURN(const int first, AxisNamed(b, x, *axes.begin()));
  if (*axes.rbegin() - *axes.begin() >= std::ssize(axes))
    return BadInput("its axes are not neighbours. Use two such layers.");
  return MeanAttrs{{first, first + static_cast<int>(axes.size()) - 1}};
}

}  // namespace

absl::StatusOr<ValueId> AddResize(ModelBuilder& b, ValueId x, const pb::Layer::Resize& resize) {
  if (resize.scale().empty() == resize.size().empty())
    return BadInput("it needs either 'scale' or 'size'.");
  const bool bilinear = resize.method() == pb::Layer::Resize::BILINEAR;
  const Alignment alignment = resize.align_corners() ? Alignment::kCorners
                              : bilinear             ? Alignment::kEdges
                                                     : Alignment::kFirstPixels;
  return b.Op(bilinear ? "resize_bilinear" : "resize_nearest", {x},
              ResizeAttrs{BothAxes(resize.scale()), BothAxes(resize.size(), {0, 0}), alignment});
}

absl::StatusOr<ValueId> AddPad(ModelBuilder& b, ValueId x, const pb::Layer::Pad& pad) {
  const auto& pixels = pad.pixels();
  if (pixels.size() == 3)
    return BadInput(
        "it has three numbers. Give one, [height, width] or [top, left, bottom, right].");
  PadAttrs padding;
  for (int i = 0; i < 4; ++i) padding.pads[i] = pixels[i % pixels.size()];
  if (pad.mode() == pb::Layer::Pad::ZEROS) return b.Op("pad", {x}, padding);
  RETURN_IF_ERROR(CheckIsImage(b.graph().shape(x)));
  for (int i = 0; i < 2; ++i) {
    const auto size = static_cast<int>(b.SampleOf(x)[i]);
    const int before = padding.pads[i], after = padding.pads[2 + i];
    if (std::max(before, after) >= size)
      return BadInput("it cannot mirror %d pixels of %d. Use fewer.", std::max(before, after),
                      size);
    x = b.Op("gather", {x}, GatherAttrs{1 + i, MirroredPlaces(size, before, after)});
  }
  return x;
}

absl::StatusOr<ValueId> AddMean(ModelBuilder& b, ValueId x, const pb::Layer::Mean& mean) {
  std::set<int> axes(mean.axes().begin(), mean.axes().end());
  if (axes.empty()) axes = {pb::Layer::Mean::HEIGHT, pb::Layer::Mean::WIDTH};
  ASSIGN_OR_RETURN(const MeanAttrs attrs, NeighbouringAxes(b, x, axes));
  return b.Op("mean", {x}, attrs);
}

// It pools an image whose rows are the values to compare.
absl::StatusOr<ValueId> AddMax(ModelBuilder& b, ValueId x, const pb::Layer::Max& max) {
  std::set<int> axes(max.axes().begin(), max.axes().end());
  if (axes.empty()) axes = {pb::Layer::Mean::CHANNELS};
  ASSIGN_OR_RETURN(const MeanAttrs over, NeighbouringAxes(b, x, axes));
  Shape shape = b.graph().shape(x);
  const auto first = shape.begin() + over.axes[0], end = shape.begin() + over.axes[1] + 1;
  const Shape rows = {Elements({shape.begin(), first}), Elements({first, end}),
                      Elements({end, shape.end()})};
  std::fill(first, end, 1);
  const ValueId y =
      b.Op("max_pool", {b.Reshape(x, rows)}, WindowAttrs{.kernel = {1, static_cast<int>(rows[1])}});
  return b.Reshape(y, SampleShape(shape));
}

// The axes that it does not name come first, and keep their order.
absl::StatusOr<ValueId> AddTranspose(ModelBuilder& b, ValueId x,
                                     const pb::Layer::Transpose& transpose) {
  const int axes = static_cast<int>(b.graph().shape(x).size()) - 1;
  TransposeAttrs attrs;
  for (int axis = 1; axis <= axes - pb::Layer::Mean::CHANNELS; ++axis) attrs.order.push_back(axis);
  for (const int name : transpose.axes()) {
    ASSIGN_OR_RETURN(attrs.order.emplace_back(), AxisNamed(b, x, name));
  }
  return b.Op("transpose", {x}, attrs);
}

absl::StatusOr<ValueId> AddSlice(ModelBuilder& b, ValueId x, const pb::Layer::Slice& slice) {
  ASSIGN_OR_RETURN(const int axis, AxisNamed(b, x, slice.axis()));
  return b.Op("slice", {x}, SliceAttrs{axis, slice.begin(), slice.size()});
}

absl::StatusOr<ValueId> AddGather(ModelBuilder& b, ValueId x, const pb::Layer::Gather& gather) {
  ASSIGN_OR_RETURN(const int axis, AxisNamed(b, x, gather.axis()));
  return b.Op("gather", {x}, GatherAttrs{axis, {gather.indices().begin(), gather.indices().end()}});
}

absl::StatusOr<ValueId> AddConcat(ModelBuilder& b, const Values& inputs,
                                  const pb::Layer::Concat& concat) {
  ASSIGN_OR_RETURN(const int axis, AxisNamed(b, inputs[0], concat.axis()));
  return b.Op("concat", inputs, ConcatAttrs{concat.axis() == pb::Layer::Mean::CHANNELS ? 0 : axis});
}

absl::StatusOr<ValueId> AddPixelShuffle(ModelBuilder& b, ValueId x, int scale) {
  RETURN_IF_ERROR(CheckIsImage(b.graph().shape(x)));
  const Shape in = b.SampleOf(x);
  const int64_t channels = in[2] / scale / scale;
  if (channels * scale * scale != in[2])
    return BadInput("its scale of %d needs channels in multiples of %d, but its input has %d.",
                    scale, scale * scale, in[2]);
  return b.Reshape(Permute(b, x, {in[0], in[1], channels, scale, scale}, {0, 3, 1, 4, 2}),
                   {in[0] * scale, in[1] * scale, channels});
}

}  // namespace octavo
