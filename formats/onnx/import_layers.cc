// ONNX's ops that have weights or windows.
#include <algorithm>

#include "formats/onnx/importing.h"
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

// `count` numbers from `least` to 180.
absl::StatusOr<std::vector<double>> Sizes(const Importing& n, const std::string& name, size_t count,
                                          int64_t least, const Shape& otherwise = {}) {
  const Shape sizes = n.attributes.Ints(name, otherwise.empty() ? Shape(count, least) : otherwise);
  if (sizes.size() == count && std::ranges::min(sizes) >= least && std::ranges::max(sizes) <= 180)
    return std::vector<double>(sizes.begin(), sizes.end());
  return BadInput("its %s must be %d numbers from %d to 180.", name, count, least);
}

absl::StatusOr<Attributes> WindowFor(const Importing& n, const Shape& kernel = {}) {
  Attributes window;
  for (const auto& [ours, theirs] :
       {std::pair("kernel", "kernel_shape"), {"stride", "strides"}, {"dilation", "dilations"}}) {
    ASSIGN_OR_RETURN(std::vector<double> sizes,
                     Sizes(n, theirs, 2, 1, ours == std::string_view("kernel") ? kernel : Shape()));
    window.Set(ours, std::move(sizes));
  }
  ASSIGN_OR_RETURN(std::vector<double> pads, Sizes(n, "pads", 4, 0));
  const std::string automatic = n.attributes.Text("auto_pad", "NOTSET");
  if (automatic == "SAME_UPPER") return window.Set("same", {1});
  if (automatic == "SAME_LOWER") {  // The odd pixel goes before.
    const Shape& x = n.x().shape;
    const Window upper = WindowOf({1, x[2], x[3], x[1]}, Attributes(window).Set("same", {1}));
    const std::vector<int> lower = {upper.y.after, upper.x.after, upper.y.before, upper.x.before};
    return window.Set("pads", {lower.begin(), lower.end()});
  }
  if (automatic != "NOTSET" && automatic != "VALID")
    return BadInput("its auto_pad is none of ONNX's. Export it with pads.");
  return window.Set("pads", std::move(pads));
}

bool IsDilated(const Attributes& window) {
  return window.entries().at("dilation") != std::vector<double>{1, 1};
}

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
  ASSIGN_OR_RETURN(const Attributes window, WindowFor(n, {w->shape[2], w->shape[3]}));
  const auto groups =
      static_cast<int>(std::clamp<int64_t>(n.attributes.Int("group", 1), 1, 1 << 30));
  const ValueId y = n.b.Conv(x.id, {.filters = w->shape[0], .window = window, .groups = groups});
  n.Provide(y, {Transposed(w->AsTensor(), {0, 2, 3, 1})});
  return n.Result(WithBias(n, y), x);
}

absl::StatusOr<Activation> ImportConvTranspose(Importing& n) {
  ASSIGN_OR_RETURN(const Activation x, Image(n));
  ASSIGN_OR_RETURN(const Constant* w, Weights(n, 1, 4));
  ASSIGN_OR_RETURN(const Attributes window, WindowFor(n, {w->shape[2], w->shape[3]}));
  ASSIGN_OR_RETURN(const std::vector<double> extra, Sizes(n, "output_padding", 2, 0));
  if (n.attributes.Int("group", 1) != 1 || IsDilated(window))
    return BadInput(
        "it has groups or a dilation, which LiteRT's transposed convolution lacks. Use a resize "
        "and a convolution.");
  const Shape wanted = n.attributes.Ints("output_shape");
  std::vector<double> pads(4);
  for (size_t i = 0; i < 2; ++i) {
    const double stride = window.Get("stride", 1, i), size = static_cast<double>(x.shape[2 + i]);
    const double out =
        wanted.size() >= 2 ? static_cast<double>(wanted[wanted.size() - 2 + i]) : size * stride;
    const double total = (size - 1) * stride + extra[i] + window.Get("kernel", 1, i) - out;
    const bool computed =
        wanted.size() >= 2 || n.attributes.Text("auto_pad", "").starts_with("SAME");
    pads[i] = !computed ? window.Get("pads", 0, i)
                        : std::max(0.0, window.Has("same") ? std::floor(total / 2)
                                                           : std::ceil(total / 2));
    pads[2 + i] = (computed ? total - pads[i] : window.Get("pads", 0, 2 + i)) - extra[i];
    if (pads[2 + i] <= -stride || pads[2 + i] > 180)
      return BadInput("its output is too far from the size that its stride gives.");
  }
  const ValueId y = n.b.ConvTranspose(x.id, {.filters = w->shape[1],
                                             .window = {{"kernel", window.entries().at("kernel")},
                                                        {"stride", window.entries().at("stride")},
                                                        {"pads", pads}}});
  n.Provide(y, {Transposed(w->AsTensor(), {0, 2, 3, 1})});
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

// Padding that counts towards an average is a pad op.
absl::StatusOr<Activation> ImportPool(Importing& n) {
  ASSIGN_OR_RETURN(Activation x, Image(n));
  ASSIGN_OR_RETURN(Attributes window, WindowFor(n));
  if (IsDilated(window))
    return BadInput("it has a dilation, which no integer runtime's pooling has.");
  const Window w = WindowOf(n.b.graph().shape(x.id), window);
  if (n.attributes.Int("ceil_mode", 0) != 0) window.Set("ceil", {1});
  const Window whole = WindowOf(n.b.graph().shape(x.id), window);
  if (n.attributes.Int("count_include_pad", 0) != 0 && w.padded()) {
    if (whole.output_pixels() != w.output_pixels())
      return BadInput("it has padding that counts, and ceil_mode. Leave one of them out.");
    const std::vector<int> pads = {w.y.before, w.x.before, w.y.after, w.x.after};
    ASSIGN_OR_RETURN(x, n.Result(n.b.Op("pad", {x.id}, {{"pads", {pads.begin(), pads.end()}}}), x));
    window = {{"kernel", window.entries().at("kernel")}, {"stride", window.entries().at("stride")}};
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
  importers["MaxPool"] = importers["AveragePool"] = ImportPool;
  importers["GlobalMaxPool"] = importers["GlobalAveragePool"] = ImportGlobalPool;
}

}  // namespace octavo
