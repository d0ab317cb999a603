// resize_nearest(x), resize_bilinear(x), and pad(x), which adds a border of zeros.
#include "graph/ops/resize.h"

#include "graph/ops/ops.h"
#include "graph/ops/rows.h"

namespace octavo {
namespace {

ResizeAxis AxisOf(const Node& node, const Shape& in, const Shape& out, int axis) {
  return {static_cast<int32_t>(in[axis]), static_cast<int32_t>(out[axis]),
          node.attrs<ResizeAttrs>().alignment};
}

absl::StatusOr<Shape> ResizeShape(const Graph& g, const Node& node) {
  const Shape x = g.shape(node.inputs[0]);
  RETURN_IF_ERROR(CheckIsImage(x));
  const auto resize = node.attrs<ResizeAttrs>();
  Shape y = x;
  for (int i = 0; i < 2; ++i) {
    const double scaled = static_cast<double>(x[1 + i]) * resize.scale[i] + 1e-6;
    y[1 + i] =
        resize.size[i] != 0 ? resize.size[i] : static_cast<int64_t>(std::clamp(scaled, 0.0, 1e9));
    if (y[1 + i] < 1)
      return BadInput("it leaves nothing of its input of %dx%d. Raise its scale.", x[1], x[2]);
    const ResizeAxis axis = AxisOf(node, x, y, 1 + i);
    if (node.op == "resize_bilinear" && axis.LinearForQuantized(axis.out - 1).low >= axis.in) {
      return BadInput(
          "in int8, a bilinear resize from %d to %d pixels reads past the image. Resize in two "
          "layers, or use nearest.",
          axis.in, axis.out);
    }
  }
  return y;
}

ValueId LowerNearest(Lowering& to, const Node& node, const TensorType& output) {
  const Shape in = to.graph.shape(node.inputs[0]);
  const auto sources = [&](int i) {
    const ResizeAxis axis = AxisOf(node, in, output.shape, i);
    std::vector<int32_t> from(axis.out);
    for (int32_t at = 0; at < axis.out; ++at) from[at] = axis.Nearest(at);
    return from;
  };
  return PickRows(to.graph, node.inputs[0], output.shape, in[3],
                  PixelTable(sources(1), sources(2), in[2]));
}

ValueId LowerBilinear(Lowering& to, const Node& node, const TensorType& output) {
  const Shape in = to.graph.shape(node.inputs[0]);
  const ResizeAxis down = AxisOf(node, in, output.shape, 1),
                   across = AxisOf(node, in, output.shape, 2);
  const bool is_quantized = output.dtype == DType::kUint8;
  const auto between = !is_quantized         ? &ResizeAxis::Linear
                       : to.is_for_xnnpack() ? &ResizeAxis::LinearForXnnpack
                                             : &ResizeAxis::LinearForQuantized;
  std::vector<RowTerm> terms;
  for (int32_t pixel = 0; pixel < down.out * across.out; ++pixel) {
    const ResizeAxis::Between y = (down.*between)(pixel / across.out),
                              x = (across.*between)(pixel % across.out);
    for (const auto& [row, of_row] : {std::pair(y.low, 1 - y.share), {y.high, y.share}}) {
      for (const auto& [column, of_column] : {std::pair(x.low, 1 - x.share), {x.high, x.share}})
        terms.push_back({pixel, row * across.in + column, of_row * of_column});
    }
  }
  return MixRows(to.graph, node.inputs[0], output.shape, in[3], std::move(terms),
                 is_quantized ? to.NameOf("mix_rows") : "mix_rows");
}

// Resizes the last axis, as a 1x1 convolution.
ValueId ResizeChannels(ModelGraph& model, ValueId x, const ResizeAxis& axis, bool is_nearest) {
  Tensor weights({DType::kFloat32, {axis.out, 1, 1, axis.in}});
  for (int32_t at = 0; at < axis.out; ++at) {
    const std::span<float> filter = weights.values<float>().subspan(int64_t{at} * axis.in, axis.in);
    const auto [low, high, share] =
        is_nearest ? ResizeAxis::Between{axis.Nearest(at), 0, 0} : axis.Linear(at);
    filter[low] += 1 - share;
    filter[high] += share;
  }
  return MustApply(model, "conv", {x, model.Constant(std::move(weights), Layout::kChannelsLast)},
                   WindowAttrs{.kernel = {1, 1}});
}

// The width and then the height take their turn as the channels.
ValueId DecomposeResize(ModelGraph& model, const Node& node) {
  const Shape in = model.shape(node.inputs[0]), out = OutputShape(model, node);
  const bool is_nearest = node.op == "resize_nearest";
  ValueId x = MustApply(model, "transpose", node.inputs, TransposeAttrs{{1, 3, 2}});
  x = ResizeChannels(model, x, AxisOf(node, in, out, 2), is_nearest);
  x = MustApply(model, "transpose", {x}, TransposeAttrs{{3, 2, 1}});
  x = ResizeChannels(model, x, AxisOf(node, in, out, 1), is_nearest);
  return MustApply(model, "transpose", {x}, TransposeAttrs{{3, 1, 2}});
}

Spacing PaddingOf(const Node& node) {
  const auto [top, left, bottom, right] = node.attrs<PadAttrs>().pads;
  return {{top, left}, {bottom, right}};
}

absl::StatusOr<Shape> PadShape(const Graph& g, const Node& node) {
  RETURN_IF_ERROR(CheckIsImage(g.shape(node.inputs[0])));
  if (std::ranges::min(node.attrs<PadAttrs>().pads) < 0)
    return BadInput("its padding is negative.");
  return PaddingOf(node).Of(g.shape(node.inputs[0]));
}

ValueId LowerPad(Lowering& to, const Node& node, const TensorType& /*output*/) {
  return Spaced(to.graph, node.inputs[0], PaddingOf(node));
}

}  // namespace

void AddResizeOps(OpTable& table) {
  table.ops["resize_nearest"] = {.attributes = AttributeNames<ResizeAttrs>(),
                                 .shape = ResizeShape,
                                 .lower = LowerNearest,
                                 .quant = QuantRule::kSameQParams};
  table.ops["resize_bilinear"] = {.attributes = AttributeNames<ResizeAttrs>(),
                                  .shape = ResizeShape,
                                  .lower = LowerBilinear,
                                  .quant = QuantRule::kSameQParams,
                                  .averages = true};
  table.ops["pad"] = {.attributes = AttributeNames<PadAttrs>(),
                      .shape = PadShape,
                      .lower = LowerPad,
                      .quant = QuantRule::kSameQParams};
  table.ops["resize_nearest"].decompose = table.ops["resize_bilinear"].decompose = DecomposeResize;
  for (const char* op : {"resize_nearest", "resize_bilinear", "pad"})
    table.ops[op].passes_factors = true;
}

}  // namespace octavo
