#include "formats/tflite/layers.h"

#include <algorithm>

#include "kernels/portable/xnnpack_arithmetic.h"

namespace octavo {
namespace {

double ScaleOf(const TfliteLayer& l, TfliteValue value) { return l.QParamsOf(value).scale; }

// Writes `op` of a float tensor and a constant, as the layer's output.
int WriteWithConstant(const TfliteLayer& l, TfliteOp op, int x, const char* part,
                      const Tensor& constant) {
  const std::vector<int32_t> inputs = {x, l.tensors.Floats(part, constant)};
  const int y = l.tensors.Define(l.output(), l.file().tensor(x).type.shape);
  l.file().AddOperator(op, inputs, y);
  return y;
}

void WriteAffine(const TfliteLayer& l) {
  if (!l.is_float()) return WriteConvolution(l);
  const AffineValues& affine = l.frozen.affines.at(l.output().id);
  int x = l.tensors.Get(l.input());
  if (affine.factor) x = WriteWithConstant(l, tflite::kMul, x, "factor", *affine.factor);
  WriteWithConstant(l, tflite::kAdd, x, "shift", affine.shift);
}

// XNNPACK takes no integer RELU, and the RELU6 of TFLite Micro does not rescale.
void WriteRescale(const TfliteLayer& l, int x) {
  using Activation = tflite::ActivationFunctionType;
  const bool has_relus = l.frozen.model.target().arithmetic == Arithmetic::kLiteRt;
  const Activation activation = has_relus ? l.FusedActivation() : Activation::NONE;
  l.file().AddOperator(activation == Activation::NONE   ? tflite::kQuantize
                       : activation == Activation::RELU ? tflite::kRelu
                                                        : tflite::kRelu6,
                       {x}, l.tensors.Define(l.output(), l.file().tensor(x).type.shape));
  l.Activate(/*has_fused=*/has_relus);
}

void WriteStandaloneClamp(const TfliteLayer& l) {
  int x = l.tensors.Get(l.input());
  if (!l.is_float()) return WriteRescale(l, x);
  const ClampAttrs clamp = l.layer.activation();
  if (clamp.has_low())
    x = WriteWithConstant(l, tflite::kMaximum, x, "low", FloatVector({clamp.low}));
  if (clamp.has_high())
    x = WriteWithConstant(l, tflite::kMinimum, x, "high", FloatVector({clamp.high}));
  l.tensors.Bind(l.output(), x);
}

// A product may need a scale of its own to round alike on every processor.
void WriteMul(const TfliteLayer& l, const std::vector<int32_t>& inputs, int y, bool amplifies) {
  int product = y;
  if (l.is_in_xnnpack()) {
    const QuantParams own = l.QParamsOf(l.output());
    const float scale =
        xnnpack::ScaleOfProduct(l.QParamsOf(l.input(0)), l.QParamsOf(l.input(1)), own.scale);
    if (!xnnpack::RoundsAlikeEverywhere(l.QParamsOf(l.input(0)), l.QParamsOf(l.input(1)), scale))
      l.RefuseAsDead();
    if (scale != own.scale)
      product = l.tensors.NewQuantized({scale, own.zero}, Shape(l.file().tensor(y).type.shape),
                                       "product");
  }
  l.file().AddOperator(tflite::kMul.From(amplifies ? 3 : 2), inputs, product,
                       tflite::CreateMulOptions(l.file().builder(), l.FusedActivation()));
  if (product != y) l.file().AddOperator(tflite::kQuantize, {product}, y);
}

void WriteAddOrMul(const TfliteLayer& l) {
  const bool multiplies = l.op().op == "mul";
  const Shape shape = l.output_shape().size() == 3 ? AsImages(l.output_shape()) : l.output_shape();
  const auto input = [&](size_t i) {
    return l.tensors.Get(l.input(i), WithRank(l.input_shape(i), shape.size()));
  };
  const std::vector<int32_t> inputs = {input(0), input(1)};
  bool amplifies = false;
  if (!l.is_float()) {
    const double a = ScaleOf(l, l.input(0)), b = ScaleOf(l, l.input(1)),
                 accumulator = multiplies
                                   ? a * b
                                   : 2 * std::max(a, b) /
                                         (1 << (l.layer.storage == DType::kInt16 ? kInt16AddShift
                                                                                 : kAddShift));
    amplifies = MultiplierOf(accumulator / ScaleOf(l, l.output())).exponent > 0;
  }
  const int y = l.tensors.Define(l.output(), shape);
  if (multiplies) {
    WriteMul(l, inputs, y, amplifies);
  } else {
    if (amplifies) l.RefuseAsDead();
    l.file().AddOperator(
        tflite::kAdd, inputs, y,
        tflite::CreateAddOptions(l.file().builder(), l.FusedActivation(),
                                 /*pot_scale_int16=*/l.layer.storage != DType::kInt16));
  }
  l.Activate(/*has_fused=*/true);
}

void WriteConcat(const TfliteLayer& l) {
  const int axis = l.op().attrs<ConcatAttrs>().AxisOf(l.output_shape());
  const bool is_merged = l.output_shape().size() > 4;
  const auto written = [&](const Shape& shape) {
    return is_merged ? Shape{shape[0], Elements({shape.begin() + 1, shape.begin() + axis}),
                             shape[axis], Elements({shape.begin() + axis + 1, shape.end()})}
                     : shape;
  };
  std::vector<int32_t> inputs(l.op().inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs[i] = l.tensors.Get(l.input(i), written(l.input_shape(i)));
  inputs = l.tensors.FewEnoughToJoin(inputs, is_merged ? 2 : axis);
  const int y = l.tensors.Define(l.output(), written(l.output_shape()));
  l.file().AddOperator(
      tflite::kConcatenation, inputs, y,
      tflite::CreateConcatenationOptions(l.file().builder(), is_merged ? 2 : axis));
}

void WriteMatmul(const TfliteLayer& l) {
  const std::vector<int32_t> inputs = {l.tensors.Get(l.input(0)), l.tensors.Get(l.input(1))};
  const int y = l.tensors.Define(l.output());
  l.file().AddOperator(
      tflite::kBatchMatmul, inputs, y,
      tflite::CreateBatchMatMulOptions(l.file().builder(), /*adj_x=*/false,
                                       l.op().attrs<ProductAttrs>().transposes_second));
  l.Activate(/*has_fused=*/false);
}

void WriteSliceOperator(const TfliteLayer& l) {
  const auto slice = l.op().attrs<SliceAttrs>();
  const Shape shape = l.output_shape();
  Shape begin(shape.size());
  begin[slice.axis] = slice.begin;
  const std::vector<int32_t> inputs = {l.tensors.Get(l.input()), l.tensors.Ints("begin", begin),
                                       l.tensors.Ints("size", shape)};
  l.file().AddOperator(tflite::kSlice.From(shape.size() > 4 ? 5 : 2), inputs,
                       l.tensors.Define(l.output()));
}

std::pair<int, tflite::Padding> InputOfPool(const TfliteLayer& l, const Window& w) {
  if (l.op().op == "avg_pool" && w.padded())
    return {l.tensors.Get(l.input()), tflite::Padding::SAME};
  // The Edge TPU pads only with zeros, which do no harm where the pool needs no rewrite.
  if (l.rewrite() != Rewrite::kRepeatEdges)
    return l.tensors.UnderWindow(l.input(), w, /*lowest=*/!l.frozen.model.target().edge_tpu);
  int x = l.tensors.Get(l.input());
  for (const auto& [axis, along] : {std::pair(1, w.y), {2, w.x}}) {
    GatherAttrs places = {axis};
    for (int at = -along.before; at < along.in + along.after; ++at)
      places.indices.push_back(std::clamp<int>(at, 0, along.in - 1));
    x = l.tensors.Gathered(x, places);
  }
  return {x, tflite::Padding::VALID};
}

void WritePool(const TfliteLayer& l) {
  const Window w = WindowOf(l.input_shape(), l.op().attrs<WindowAttrs>());
  const bool averages = l.op().op == "avg_pool";
  const auto [x, padding] = InputOfPool(l, w);
  const int y = l.tensors.Define(l.output(), AsImages(l.output_shape()));
  l.file().AddOperator(averages ? tflite::kAveragePool : tflite::kMaxPool, {x}, y,
                       tflite::CreatePool2DOptions(l.file().builder(), padding, w.x.stride,
                                                   w.y.stride, w.x.kernel, w.y.kernel));
}

void WriteMeanOperator(const TfliteLayer& l) {
  Shape in =
      l.op().op == "mean" ? AsPooled(l.input_shape(), l.op().attrs<MeanAttrs>()) : l.input_shape();
  if (l.is_in_xnnpack()) return WriteMeanAsConvolution(l, in);
  int x = 0;
  if (l.rewrite() == Rewrite::kMoveAxes) {
    x = l.tensors.Transposed(l.tensors.Get(l.input(), {1, in[0], in[1], in[3]}), {0, 2, 1, 3});
    in = {1, in[1], 1, in[0] * in[3]};
    x = l.tensors.Reshaped(x, in);
  } else {
    x = l.tensors.Get(l.input(), in);
  }
  const Shape pixel = {in[0], 1, 1, in[3]};
  const bool keeps_axes = l.output_shape() == pixel;
  const std::vector<int32_t> inputs = {x, l.tensors.Ints("axes", {1, 2})};
  const int y = l.tensors.Define(l.output(), keeps_axes ? pixel : Shape{in[0], in[3]});
  l.file().AddOperator(tflite::kMean, inputs, y,
                       tflite::CreateReducerOptions(l.file().builder(), keeps_axes));
  l.Activate(/*has_fused=*/false);
}

void WriteResizeOperator(const TfliteLayer& l) {
  const Alignment alignment = l.op().attrs<ResizeAttrs>().alignment;
  const bool corners = alignment == Alignment::kCorners, edges = alignment == Alignment::kEdges;
  const Shape shape = l.output_shape();
  const std::vector<int32_t> inputs = {l.tensors.Get(l.input()),
                                       l.tensors.Ints("size", {shape[1], shape[2]})};
  const int y = l.tensors.Define(l.output());
  if (l.op().op == "resize_nearest") {
    return l.file().AddOperator(
        tflite::kResizeNearest.From(corners || edges ? 3 : 2), inputs, y,
        tflite::CreateResizeNearestNeighborOptions(l.file().builder(), corners, edges));
  }
  l.file().AddOperator(tflite::kResizeBilinear.From(edges ? 3 : 2), inputs, y,
                       tflite::CreateResizeBilinearOptions(l.file().builder(), corners, edges));
}

void WriteFunctionOperator(const TfliteLayer& l, int x, int y) {
  const std::string& op = l.op().op;
  TfliteFile& file = l.file();
  if (op == "softmax")
    return file.AddOperator(
        tflite::kSoftmax, {x}, y,
        tflite::CreateSoftmaxOptions(file.builder(), l.op().attrs<SoftmaxAttrs>().gain));
  if (op == "gelu" || op == "gelu_tanh")
    return file.AddOperator(tflite::kGelu, {x}, y,
                            tflite::CreateGeluOptions(file.builder(), op == "gelu_tanh"));
  if (op == "l2_normalize")
    return file.AddOperator(tflite::kL2Normalization, {x}, y,
                            tflite::CreateL2NormOptions(file.builder()));
  if (op == "leaky_relu") {
    return file.AddOperator(tflite::kLeakyRelu, {x}, y,
                            tflite::CreateLeakyReluOptions(
                                file.builder(), Widen(l.op().attrs<LeakyReluAttrs>().slope)));
  }
  if (op == "hard_swish" && !l.is_float() && ScaleOf(l, l.input()) >= 128 * ScaleOf(l, l.output()))
    l.RefuseAsDead();
  file.AddOperator(op == "sigmoid" ? tflite::kLogistic
                   : op == "tanh"  ? tflite::kTanh
                                   : tflite::kHardSwish,
                   {x}, y);
}

// Where LiteRT prescribes the output's scale and the model needs another, a rescaling follows.
void WriteFunction(const TfliteLayer& l) {
  const Shape shape = AtMostFourAxes(l.input_shape());
  const std::optional<QuantParams>& fixed = DefOf(l.op()).fixed_qparams;
  const bool rescales = !l.is_float() && fixed && l.frozen.model.OwnRange(l.output().id) != nullptr;
  const int x = l.tensors.Get(l.input(), shape),
            y = !rescales ? l.tensors.Define(l.output(), shape)
                : l.layer.storage == DType::kInt16
                    ? l.tensors.NewQuantized(kInt16UnitQParams, shape, "", DType::kInt16)
                    : l.tensors.NewQuantized(*fixed, shape);
  WriteFunctionOperator(l, x, y);
  if (rescales) WriteRescale(l, y);
}

void WritePrelu(const TfliteLayer& l) {
  if (l.is_in_xnnpack()) return WritePreluByTaps(l);
  const Shape shape = AtMostFourAxes(l.input_shape());
  const QuantizedWeights* quantized = l.is_float() ? nullptr : &l.frozen.weights.at(l.output().id);
  const Tensor& slopes =
      quantized != nullptr ? quantized->values : l.frozen.TensorOf(l.op().inputs[1]);
  const int x = l.tensors.Get(l.input(), shape);
  TfliteTensor tensor = {l.tensors.Name("slopes"),
                         {slopes.type().dtype, Shape(shape.size() - 1, 1)}};
  tensor.type.shape.back() = shape.back();
  if (quantized != nullptr) tensor.scales = {quantized->scales.values<float>()[0]};
  const std::vector<int32_t> inputs = {x, l.file().AddTensor(tensor, slopes.bytes())};
  l.file().AddOperator(tflite::kPrelu, inputs, l.tensors.Define(l.output(), shape));
}

void WritePadOperator(const TfliteLayer& l) {
  l.tensors.Bind(l.output(),
                 l.tensors.Padded(l.input(), l.op().attrs<PadAttrs>().pads, /*lowest=*/false));
}

void WriteAlias(const TfliteLayer& l) { l.tensors.Alias(l.output(), l.input()); }

void WriteTransposeLater(const TfliteLayer& l) { l.tensors.DeferTranspose(l.output(), l.op()); }

}  // namespace

tflite::ActivationFunctionType TfliteLayer::FusedActivation() const {
  using Activation = tflite::ActivationFunctionType;
  if (!layer.activation().IsReluOrRelu6()) return Activation::NONE;
  return layer.activation().has_high() ? Activation::RELU6 : Activation::RELU;
}

void TfliteLayer::RefuseAsDead() const {
  status.Update(
      NotRetryable("Layer %s gives almost nothing but zeros, from inputs far wider than that, and "
                   "LiteRT cannot compute such. Train again with a lower learning_rate.",
                   layer.name()));
}

// Most often the output saturates where the activation would clamp it, and nothing is written.
void TfliteLayer::Activate(bool has_fused) const {
  const ClampAttrs clamp = layer.activation();
  if (is_float() || (has_fused && clamp.IsReluOrRelu6())) return;
  const int bits = WidthOf(layer.storage).activation_bits;
  const StoredRange stored(bits);
  for (const auto& [op, bound, saturated] : {std::tuple(tflite::kMaximum, clamp.low, stored.least),
                                             {tflite::kMinimum, clamp.high, stored.greatest}}) {
    const int32_t limit = Quantize(bound, QParamsOf(output()), bits);
    if (Widen(limit) == saturated) continue;
    const int x = tensors.Get(output());
    const std::vector<int32_t> inputs = {x, tensors.ScalarLike(x, limit, "limit")};
    file().AddOperator(op, inputs, tensors.Define(output()));
  }
}

void WriteLayer(const TfliteLayer& layer) {
  static const std::map<std::string, void (*)(const TfliteLayer&)> kWriters = {
      {"add", WriteAddOrMul},
      {"affine", WriteAffine},
      {"avg_pool", WritePool},
      {"batch_norm", WriteAffine},
      {"bias", WriteAffine},
      {"clamp", WriteStandaloneClamp},
      {"concat", WriteConcat},
      {"constant", WriteConstant},
      {"conv", WriteConvolution},
      {"conv_transpose", WriteTransposedConvolution},
      {"dense", WriteConvolution},
      {"dropout", WriteAlias},
      {"embedding", WriteEmbedding},
      {"flatten", WriteAlias},
      {"gather", WriteGather},
      {"gelu", WriteFunction},
      {"gelu_tanh", WriteFunction},
      {"global_avg_pool", WriteMeanOperator},
      {"global_max_pool", WritePool},
      {"hard_swish", WriteFunction},
      {"l2_normalize", WriteFunction},
      {"leaky_relu", WriteFunction},
      {"matmul", WriteMatmul},
      {"max_pool", WritePool},
      {"mean", WriteMeanOperator},
      {"mul", WriteAddOrMul},
      {"pad", WritePadOperator},
      {"prelu", WritePrelu},
      {"reshape", WriteAlias},
      {"resize_bilinear", WriteResizeOperator},
      {"resize_nearest", WriteResizeOperator},
      {"sigmoid", WriteFunction},
      {"slice", WriteSliceOperator},
      {"softmax", WriteFunction},
      {"standardize", WriteStandardize},
      {"tanh", WriteFunction},
      {"transpose", WriteTransposeLater}};
  // The other ops are functions of one value, for which LiteRT has no integer operator.
  const auto writer = kWriters.find(layer.op().op);
  (writer != kWriters.end() ? writer->second
   : layer.is_float()       ? WriteFloatFunction
                            : WriteTableLookup)(layer);
}

}  // namespace octavo
