// conv: y = x[N, H, W, C] under w[O, kH, kW, C / groups].
// dense: y = x[N, ..., C] * transpose(w[O, C]), or under the attribute `transposed` x * w[C, O].
#include "graph/ops/ops.h"
#include "kernels/portable/window.h"

namespace octavo {
namespace {

absl::StatusOr<Shape> ConvShape(const Graph& g, const Node& node) {
  const Shape x = g.shape(node.inputs[0]), w = g.shape(node.inputs[1]);
  const auto window = node.attrs<WindowAttrs>();
  const int groups = window.groups;
  if (w.size() != 4 || w[1] != window.kernel[0] || w[2] != window.kernel[1])
    return BadInput("its weights of %s do not fit its kernel.", ToString(w));
  ASSIGN_OR_RETURN(Shape y, WindowShape(x, window, w[0]));
  if (x[3] % groups != 0 || w[0] % groups != 0) {
    return BadInput(
        "groups is %d, which must divide both its %d input channels and its %d filters.", groups,
        x[3], w[0]);
  }
  if (x[3] != w[3] * groups)
    return BadInput("it has weights for %d channels, but its input has %d.", w[3] * groups, x[3]);
  return y;
}

absl::StatusOr<Shape> DenseShape(const Graph& g, const Node& node) {
  Shape shape = g.shape(node.inputs[0]);
  Shape w = g.shape(node.inputs[1]);
  if (w.size() != 2) return BadInput("its weights of %s are no matrix.", ToString(w));
  if (node.attrs<DenseAttrs>().transposed) std::swap(w[0], w[1]);
  if (shape.back() != w[1]) {
    return BadInput(
        "it has weights for %d values, but its input has %d. Use global_avg_pool in place of "
        "flatten.",
        w[1], shape.back());
  }
  shape.back() = w[0];
  return shape;
}

Node DenseAsConv(StepGraph& g, const Node& node) {
  ValueId w = node.inputs[1];
  if (node.attrs<DenseAttrs>().transposed)
    w = g.Emit("turn_filters", {w}, {DType::kFloat32, {g.shape(w)[1], g.shape(w)[0]}});
  return {.op = "conv", .inputs = {node.inputs[0], w}, .attributes = WindowAttrs{.kernel = {1, 1}}};
}

ValueId LowerDense(Lowering& to, const Node& node, const TensorType& output) {
  const Node conv = DenseAsConv(to.graph, node);
  return to.graph.Emit("conv", conv.inputs, output, conv.attributes);
}

Values ConvGradients(const Backward& b, ValueId x, ValueId w) {
  const Attributes& attributes = b.node.attributes;
  const ValueId dw =
      b.graph.Emit("conv_weight_gradient", {b.dy[0], x}, b.GradientType(1), attributes);
  return {b.graph.Emit("conv_input_gradient", {b.dy[0], w}, b.GradientType(0), attributes), dw};
}

Values ConvGradient(const Backward& b) {
  return ConvGradients(b, b.node.inputs[0], b.node.inputs[1]);
}

Values ConvAccumulatorsGradient(const Backward& b) {
  const Values& in = b.node.inputs;
  const ValueId scales = b.graph.producer(in[1]).outputs[1];
  const Node& source = b.graph.producer(in[0]);
  const ValueId whole = source.op == "split_bytes" ? source.inputs[0] : in[0];
  const ValueId x =
      b.graph.Emit("dequantize", {whole, b.graph.value(whole).qparams}, b.GradientType(0));
  return ConvGradients(b, x,
                       b.graph.Emit("dequantize_weights", {in[1], scales}, b.GradientType(1)));
}

}  // namespace

absl::Status CheckIsImage(const Shape& x) {
  if (x.size() == 4) return absl::OkStatus();
  if (x.size() != 2) {
    return BadInput(
        "it needs an image, but its input is %s. Reshape that to [height, width, channels]%s.",
        ToString(SampleShape(x)), x.size() == 3 ? ", or use conv1d or a 1d pool" : "");
  }
  return BadInput(
      "it needs an image, but its input is a vector of %d. Move it before the layer that flattens, "
      "or give model.input as [height, width, channels].",
      x.back());
}

absl::Status CheckWindow(const WindowAttrs& attrs) {
  constexpr int kLargest = 1 << 14;
  const auto all_from = [](int least, const auto& sizes) {
    return std::ranges::min(sizes) >= least && std::ranges::max(sizes) <= kLargest;
  };
  if (all_from(0, attrs.kernel) && all_from(1, attrs.stride) && all_from(1, attrs.dilation) &&
      all_from(-kLargest, attrs.pads) && attrs.groups >= 1)
    return absl::OkStatus();
  return BadInput("its kernel, stride, dilation, padding or groups is out of range.");
}

absl::StatusOr<Shape> WindowShape(const Shape& x, const WindowAttrs& attrs, int64_t channels) {
  RETURN_IF_ERROR(CheckIsImage(x));
  RETURN_IF_ERROR(CheckWindow(attrs));
  if (std::ranges::min(attrs.pads) < 0) return BadInput("its padding is negative.");
  const Window window = WindowOf(x, attrs);
  if (window.y.out < 1 || window.x.out < 1) {
    return BadInput(
        "its window of %dx%d does not fit its input of %dx%d. Use a smaller window, "
        "'padding: same', or less pooling before it.",
        window.y.span(), window.x.span(), x[1], x[2]);
  }
  return Shape{x[0], window.y.out, window.x.out, channels};
}

void AddConvolutionOps(OpTable& table) {
  table.ops["conv"] = {.fixed = {{"weight", FixedInput::kWeights}},
                       .attributes = AttributeNames<WindowAttrs>(),
                       .shape = ConvShape,
                       .quant = QuantRule::kWeighted};
  table.ops["dense"] = {.fixed = {{"weight", FixedInput::kWeights}},
                        .attributes = AttributeNames<DenseAttrs>(),
                        .shape = DenseShape,
                        .lower = LowerDense,
                        .quant = QuantRule::kWeighted,
                        .as_conv = DenseAsConv};
  table.gradients["conv"] = ConvGradient;
  table.gradients["conv_accumulators"] = ConvAccumulatorsGradient;
}

}  // namespace octavo
