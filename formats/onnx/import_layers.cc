// ONNX's ops that have weights or windows.
#include <algorithm>

#include "formats/onnx/fold.h"
#include "formats/onnx/importing.h"
#include "kernels/portable/normalization.h"
#include "kernels/portable/window.h"

namespace octavo {
namespace {

absl::StatusOr<Activation> Image(Importing& n) {
  if (n.x().rank() == 4) return n.Operand(n.x(), WithLast(4, 1));
  return BadInput("it works on a tensor of %s, and only two-dimensional images are supported.",
                  ToString(n.x().shape));
}

absl::StatusOr<const Constant*> Weights(const Importing& n, size_t input, size_t rank) {
  const Constant* w = n.constant(input);
  if (w != nullptr && w->shape.size() == rank && !w->values.empty()) return w;
  return BadInput("its input %d must be constant weights with %d axes.", input + 1, rank);
}

// Numbers from `least` to 180.
template <size_t kCount>
absl::StatusOr<std::array<int, kCount>> Sizes(const Importing& n, const std::string& name,
                                              int64_t least, const Shape& otherwise = {}) {
  const Shape given = n.attributes.Ints(name, otherwise.empty() ? Shape(kCount, least) : otherwise);
  if (given.size() != kCount || std::ranges::min(given) < least || std::ranges::max(given) > 180)
    return BadInput("its %s must be %d numbers from %d to 180.", name, kCount, least);
  std::array<int, kCount> sizes = {};
  std::ranges::copy(given, sizes.begin());
  return sizes;
}

absl::StatusOr<WindowAttrs> WindowFor(const Importing& n, const Shape& kernel = {}) {
  WindowAttrs window;
  ASSIGN_OR_RETURN(window.kernel, Sizes<2>(n, "kernel_shape", 1, kernel));
  ASSIGN_OR_RETURN(window.stride, Sizes<2>(n, "strides", 1));
  ASSIGN_OR_RETURN(window.dilation, Sizes<2>(n, "dilations", 1));
  ASSIGN_OR_RETURN(window.pads, Sizes<4>(n, "pads", 0));
  const std::string automatic = n.attributes.Text("auto_pad", "NOTSET");
  if (automatic == "NOTSET" || automatic == "VALID") return window;
  if (automatic != "SAME_UPPER" && automatic != "SAME_LOWER")
    return BadInput("its auto_pad is none of ONNX's. Export it with pads.");
  window.pads = {};
  window.same = true;
  if (automatic == "SAME_UPPER") return window;
  // The odd pixel goes before the image.
  const Shape& x = n.x().shape;
  const Window upper = WindowOf({1, x[2], x[3], x[1]}, window);
  window.pads = {upper.y.after, upper.x.after, upper.y.before, upper.x.before};
  window.same = false;
  return window;
}

bool IsDilated(const WindowAttrs& window) { return window.dilation != WindowAttrs().dilation; }

ValueId WithBias(Importing& n, ValueId y, double factor = 1) {
  if (n.constant(2) == nullptr || !n.b.status().ok()) return y;
  std::vector<float> bias = n.constant(2)->Floats();
  if (bias.size() == 1) bias.resize(n.b.Channels(y), float{bias[0]});
  for (float& value : bias) value *= static_cast<float>(factor);
  y = n.b.Bias(y, {});
  n.Provide(y, {FloatVector(bias)});
  return y;
}

absl::StatusOr<Activation> ImportConv(Importing& n) {
  ASSIGN_OR_RETURN(const Activation x, Image(n));
  ASSIGN_OR_RETURN(const Constant* w, Weights(n, 1, 4));
  ASSIGN_OR_RETURN(const WindowAttrs window, WindowFor(n, {w->shape[2], w->shape[3]}));
  const auto groups =
      static_cast<int>(std::clamp<int64_t>(n.attributes.Int("group", 1), 1, 1 << 30));
  const ValueId y = n.b.Conv(x.id, {.filters = w->shape[0], .window = window, .groups = groups});
  n.Provide(y, {FromChannelsFirst(w->AsTensor(), Layout::kChannelsLast)});
  return n.Result(WithBias(n, y), x);
}

absl::StatusOr<Activation> ImportConvTranspose(Importing& n) {
  ASSIGN_OR_RETURN(const Activation x, Image(n));
  ASSIGN_OR_RETURN(const Constant* w, Weights(n, 1, 4));
  ASSIGN_OR_RETURN(const WindowAttrs window, WindowFor(n, {w->shape[2], w->shape[3]}));
  ASSIGN_OR_RETURN(const auto extra, Sizes<2>(n, "output_padding", 0));
  if (n.attributes.Int("group", 1) != 1 || IsDilated(window))
    return BadInput(
        "it has groups or a dilation, which LiteRT's transposed convolution lacks. Use a resize "
        "and a convolution.");
  const Shape wanted = n.attributes.Ints("output_shape");
  WindowAttrs ours = {.kernel = window.kernel, .stride = window.stride};
  for (size_t i = 0; i < 2; ++i) {
    const double stride = window.stride[i], size = static_cast<double>(x.shape[2 + i]);
    const double out =
        wanted.size() >= 2 ? static_cast<double>(wanted[wanted.size() - 2 + i]) : size * stride;
    const double total = (size - 1) * stride + extra[i] + window.kernel[i] - out;
    const bool computed =
        wanted.size() >= 2 || n.attributes.Text("auto_pad", "").starts_with("SAME");
    const double before =
        !computed ? window.pads[i]
                  : std::max(0.0, window.same ? std::floor(total / 2) : std::ceil(total / 2));
    const double after = (computed ? total - before : window.pads[2 + i]) - extra[i];
    if (after <= -stride || after > 180)
      return BadInput("its output is too far from the size that its stride gives.");
    ours.pads[i] = static_cast<int>(before);
    ours.pads[2 + i] = static_cast<int>(after);
  }
  const ValueId y = n.b.ConvTranspose(x.id, {.filters = w->shape[1], .window = ours});
  n.Provide(y, {FromChannelsFirst(w->AsTensor(), Layout::kChannelsLast)});
  return n.Result(WithBias(n, y), x);
}

// Gemm and MatMul. On an image it is a 1x1 convolution along the last axis.
absl::StatusOr<Activation> ImportDense(Importing& n) {
  ASSIGN_OR_RETURN(const Activation x, n.Operand(n.x(), PlainOrder(n.x().rank())));
  ASSIGN_OR_RETURN(const Constant* given, Weights(n, 1, 2));
  if (n.attributes.Int("transA", 0) != 0)
    return BadInput("it works across the samples of a batch.");
  Tensor w = n.attributes.Int("transB", 0) != 0 ? given->AsTensor()
                                                : Transposed(given->AsTensor(), {1, 0});
  const float alpha = n.attributes.Float("alpha", 1);
  for (float& value : w.values<float>()) value *= alpha;
  const int64_t units = w.shape()[0];
  const ValueId y = x.rank() == 2
                        ? n.b.Dense(x.id, units, /*bias=*/false)
                        : n.b.Conv(x.id, {.filters = units, .window = SquareWindow(1, 1, 0)});
  n.Provide(y, {std::move(w)});
  return n.Result(WithBias(n, y, n.attributes.Float("beta", 1)), x);
}

absl::StatusOr<Activation> ImportBatchNorm(Importing& n) {
  std::vector<Tensor> values;
  for (size_t i = 1; i <= 4; ++i) {
    ASSIGN_OR_RETURN(const Constant* given, Weights(n, i, 1));
    values.push_back(given->AsTensor());
  }
  ASSIGN_OR_RETURN(const Activation x, n.Operand(n.x(), WithLast(n.x().rank(), 1)));
  const ValueId y =
      n.b.BatchNorm(x.id, "", n.attributes.Float("epsilon", 1e-5F),
                    std::clamp(1.0 - n.attributes.Float("momentum", 0.9F), 1e-3, 1.0));
  values.emplace_back(TensorType{DType::kInt64, {}});
  n.Provide(y, std::move(values));
  return n.Result(y, x);
}

// Where it normalizes several axes together, they become one for the length of the op.
absl::StatusOr<Activation> ImportLayerNorm(Importing& n) {
  ASSIGN_OR_RETURN(const int axis, AxisIn(n.attributes.Int("axis", -1), n.x().rank()));
  if (axis == 0) return BadInput("it works across the samples of a batch.");
  if (n.constant(1) == nullptr || n.activation(2) != nullptr)
    return BadInput("its scale and bias must be constants.");
  const bool one_axis = axis + 1 == std::ssize(n.x().shape);
  ASSIGN_OR_RETURN(const Activation x, n.Operand(n.x(), one_axis && n.x().order.back() == axis
                                                            ? n.x().order
                                                            : PlainOrder(n.x().rank())));
  const Shape normalized(x.shape.begin() + axis, x.shape.end());
  const int64_t size = Elements(normalized);
  std::vector<Tensor> values;
  for (const Constant* given : {n.constant(1), n.constant(2)}) {
    std::vector<float> each = given != nullptr ? given->Floats() : std::vector<float>{0};
    if (each.size() == 1) {
      each.resize(size, float{each[0]});
    } else if (std::ssize(each) != size || given->shape.size() < normalized.size() ||
               !std::equal(normalized.rbegin(), normalized.rend(), given->shape.rbegin())) {
      return BadInput("its scale and bias must have the shape %s.", ToString(normalized));
    }
    values.push_back(FloatVector(each));
  }
  const Shape sample = SampleShape(n.b.graph().shape(x.id));
  const ValueId rows = one_axis ? x.id : n.b.Op("reshape", {x.id}, ReshapeAttrs{{1, -1, size}});
  const ValueId y =
      n.b.OpWithTensors("layer_norm", rows, LayerNormAttrs{n.attributes.Float("epsilon", 1e-5F)});
  n.Provide(y, std::move(values));
  return n.Result(one_axis ? y : n.b.Op("reshape", {y}, ReshapeAttrs{sample}), x);
}

// Padding that counts towards an average is a pad op.
absl::StatusOr<Activation> ImportPool(Importing& n) {
  ASSIGN_OR_RETURN(Activation x, Image(n));
  ASSIGN_OR_RETURN(WindowAttrs window, WindowFor(n));
  if (IsDilated(window))
    return BadInput("it has a dilation, which no integer runtime's pooling has.");
  const Window w = WindowOf(n.b.graph().shape(x.id), window);
  window.ceil = n.attributes.Int("ceil_mode", 0) != 0;
  const Window whole = WindowOf(n.b.graph().shape(x.id), window);
  if (n.attributes.Int("count_include_pad", 0) != 0 && w.padded()) {
    if (whole.output_pixels() != w.output_pixels())
      return BadInput("it has padding that counts, and ceil_mode. Leave one of them out.");
    const PadAttrs padding = {{w.y.before, w.x.before, w.y.after, w.x.after}};
    ASSIGN_OR_RETURN(x, n.Result(n.b.Op("pad", {x.id}, padding), x));
    window = {.kernel = window.kernel, .stride = window.stride};
  }
  return n.Result(n.b.Op(n.node.op_type() == "MaxPool" ? "max_pool" : "avg_pool", {x.id}, window),
                  x);
}

absl::StatusOr<Activation> ImportGlobalPool(Importing& n) {
  ASSIGN_OR_RETURN(const Activation x, Image(n));
  const ValueId y =
      n.b.Op(n.node.op_type() == "GlobalMaxPool" ? "global_max_pool" : "global_avg_pool", {x.id});
  return Activation{y, {x.shape[0], x.shape[1], 1, 1}, x.order};
}

}  // namespace

void AddLayerImporters(Importers& importers) {
  importers["Conv"] = ImportConv;
  importers["ConvTranspose"] = ImportConvTranspose;
  importers["Gemm"] = importers["MatMul"] = ImportDense;
  importers["BatchNormalization"] = ImportBatchNorm;
  importers["LayerNormalization"] = ImportLayerNorm;
  importers["MaxPool"] = importers["AveragePool"] = ImportPool;
  importers["GlobalMaxPool"] = importers["GlobalAveragePool"] = ImportGlobalPool;
}

}  // namespace octavo
