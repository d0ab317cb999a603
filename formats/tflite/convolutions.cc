#include <algorithm>
#include <numeric>

#include "formats/tflite/layers.h"
#include "quant/widths.h"

namespace octavo {
namespace {

bool PacksWeights(const TfliteLayer& l) {
  return !l.is_float() && l.layer.weight_bits <= 4 && CanPackWeights(l.frozen.model, l.layer);
}

// The tensors of a layer's weights, given in the operator's layout with the filters along `axis`,
// and of its bias. They may be only some filters, from `first` on.
std::pair<int, int> WriteWeights(const TfliteLayer& l, const Tensor& weights, int axis,
                                 int64_t first = 0) {
  TfliteTensors& t = l.tensors;
  if (l.is_float())
    return {t.Floats("weight", weights), t.Floats("bias", Tensor(Floats(weights.shape()[axis])))};
  const QuantizedWeights& quantized = l.frozen.weights.at(l.output().id);
  const int64_t filters = weights.shape()[axis];
  const std::span<const float> scales = quantized.scales.values<float>().subspan(first, filters);
  const Tensor& all_biases =
      quantized.bias.bytes().empty() ? Tensor({DType::kInt32, {filters}}) : quantized.bias;
  const DType bias_type = all_biases.type().dtype;
  const Tensor bias({bias_type, {filters}}, all_biases.data() + first * SizeOf(bias_type));
  std::vector<float> bias_scales;
  for (float scale : scales) bias_scales.push_back(l.QParamsOf(l.input()).scale * scale);
  if (l.is_in_xnnpack() && std::ranges::max(bias_scales) / l.QParamsOf(l.output()).scale >= 256)
    l.RefuseAsDead();
  return {l.file().AddTensor({t.Name("weight"),
                              weights.type(),
                              {scales.begin(), scales.end()},
                              0,
                              axis,
                              PacksWeights(l)},
                             weights.bytes()),
          l.file().AddTensor({t.Name("bias"), bias.type(), bias_scales}, bias.bytes())};
}

// A dense layer on a transposed tensor reads the original, with its weights in that order.
int UndoTranspose(const TfliteLayer& l, const Node& transpose, Tensor& weights) {
  const Shape transposed = l.tensors.ShapeOf(transpose.outputs[0]);
  const Tensor filters({weights.type().dtype, Batched(weights.shape()[0], SampleShape(transposed))},
                       weights.data());
  weights = Tensor(
      weights.type(),
      Transposed(filters, InverseOrder(transpose.attrs<TransposeAttrs>().WithBatch())).data());
  return l.tensors.Get({transpose.inputs[0], l.layer.storage},
                       {transposed[0], 1, 1, weights.shape()[3]});
}

// The filters of the plain convolution that a transposed one equals are turned by half a circle.
Tensor TurnedBack(const Tensor& turned) {
  Tensor weights(turned.type());
  const int64_t width = turned.shape()[3] * SizeOf(turned.type().dtype),
                taps = turned.shape()[1] * turned.shape()[2];
  for (int64_t row = 0; row < turned.type().rows(); ++row)
    std::copy_n(turned.data() + (row + taps - 1 - 2 * (row % taps)) * width, width,
                weights.data() + row * width);
  return weights;
}

// The same filters under the largest dilation that divides both, which `window` then has.
Tensor WithOneDilation(const Tensor& weights, WindowAttrs& window) {
  const int common = std::gcd(window.dilation[0], window.dilation[1]),
            down = window.dilation[0] / common, across = window.dilation[1] / common;
  const Shape& s = weights.shape();
  window.kernel = {(window.kernel[0] - 1) * down + 1, (window.kernel[1] - 1) * across + 1};
  window.dilation = {common, common};
  Tensor spread({DType::kInt8, {s[0], window.kernel[0], window.kernel[1], s[3]}});
  for (int64_t tap = 0; tap < weights.type().rows(); ++tap) {
    const int64_t row = tap / s[2] / s[1] * window.kernel[0] + tap / s[2] % s[1] * down;
    std::copy_n(weights.data() + tap * s[3], s[3],
                spread.data() + (row * window.kernel[1] + tap % s[2] * across) * s[3]);
  }
  return spread;
}

// Narrow groups share a convolution, with zeros between them, since the chip computes 64 channels
// at once in any case.
int WriteGroupsApart(const TfliteLayer& l, int x, tflite::Padding padding, const Tensor& weights,
                     const WindowAttrs& window) {
  constexpr int64_t kLanes = 64;
  const Shape& s = weights.shape();
  const int64_t filters = s[0] / window.groups, taps = s[1] * s[2],
                at_once = std::max<int64_t>(1, kLanes / s[3]);
  std::vector<int32_t> parts;
  for (int64_t first = 0; first < window.groups; first += at_once) {
    const int64_t groups = std::min(at_once, window.groups - first);
    Tensor own({DType::kInt8, {groups * filters, s[1], s[2], groups * s[3]}});
    for (int64_t row = 0; row < own.type().rows(); ++row)
      std::copy_n(weights.data() + (first * filters * taps + row) * s[3], s[3],
                  own.data() + (row * groups + row / taps / filters) * s[3]);
    const auto [w, bias] = WriteWeights(l, own, 0, first * filters);
    const int part =
        l.tensors.Sliced(x, {3, static_cast<int>(first * s[3]), static_cast<int>(groups * s[3])});
    Shape shape = l.output_shape();
    shape.back() = groups * filters;
    parts.push_back(l.tensors.NewLike(l.output(), shape, "group"));
    l.file().AddOperator(
        tflite::kConv, {part, w, bias}, parts.back(),
        tflite::CreateConv2DOptions(l.file().builder(), padding, window.stride[1], window.stride[0],
                                    l.FusedActivation(), window.dilation[1], window.dilation[0]));
  }
  return l.tensors.Joined(parts, 3);
}

}  // namespace

// A dense layer is a 1x1 convolution, whose arithmetic is the same in every LiteRT release.
void WriteConvolution(const TfliteLayer& l) {
  const auto inputs = static_cast<int>(l.input_shape().back()),
             outputs = static_cast<int>(l.output_shape().back());
  WindowAttrs attrs =
      l.op().op == "conv"
          ? l.op().attrs<WindowAttrs>()
          : WindowAttrs{.kernel = {1, 1}, .groups = l.op().op == "dense" ? 1 : inputs};
  const Window window = WindowOf(l.input_shape(), attrs);
  const WindowAxis &down = window.y, &across = window.x;
  const Tensor& given = l.is_float() ? l.frozen.TensorOf(l.op().inputs[1])
                                     : l.frozen.weights.at(l.output().id).values;
  const bool is_transposed = l.is_float() && l.op().attrs<DenseAttrs>().transposed;
  Tensor weights({given.type().dtype, {outputs, down.kernel, across.kernel, inputs / attrs.groups}},
                 (is_transposed ? Transposed(given, {1, 0}) : given).data());

  const Node* transpose = l.tensors.TransposeOf(l.input());
  const auto [x, padding] =
      transpose != nullptr && l.input_shape().size() == 2 && attrs.groups == 1
          ? std::pair(UndoTranspose(l, *transpose, weights), tflite::Padding::VALID)
          : l.tensors.UnderWindow(l.input(), window, /*lowest=*/false);
  if (l.rewrite() != Rewrite::kNone && attrs.dilation[0] != attrs.dilation[1])
    weights = WithOneDilation(weights, attrs);
  if (l.rewrite() == Rewrite::kSplitGroups) {
    l.tensors.Bind(l.output(), WriteGroupsApart(l, x, padding, weights, attrs));
    return l.Activate(/*has_fused=*/true);
  }
  const bool depthwise = attrs.groups > 1 && attrs.groups == inputs;
  const auto [w, bias] =
      WriteWeights(l, depthwise ? Transposed(weights, {3, 1, 2, 0}) : weights, depthwise ? 3 : 0);
  const int y = l.tensors.Define(l.output(), AsImages(l.output_shape()));
  const int version = PacksWeights(l) ? 7 : !depthwise && attrs.groups > 1 ? 6 : 3;
  if (depthwise) {
    l.file().AddOperator(
        tflite::kDepthwiseConv.From(version), {x, w, bias}, y,
        tflite::CreateDepthwiseConv2DOptions(
            l.file().builder(), padding, across.stride, down.stride, outputs / attrs.groups,
            l.FusedActivation(), attrs.dilation[1], attrs.dilation[0]));
  } else {
    l.file().AddOperator(
        tflite::kConv.From(version), {x, w, bias}, y,
        tflite::CreateConv2DOptions(l.file().builder(), padding, across.stride, down.stride,
                                    l.FusedActivation(), attrs.dilation[1], attrs.dilation[0]));
  }
  l.Activate(/*has_fused=*/true);
}

// The image lies above its rectified copy, so the two taps are a whole image apart. A pool of one
// pixel is the only plain ReLU that XNNPACK takes.
void WritePreluByTaps(const TfliteLayer& l) {
  using Activation = tflite::ActivationFunctionType;
  TfliteTensors& t = l.tensors;
  const Shape shape = AsImages(l.input_shape());
  const int x = t.Get(l.input(), shape), rectified = t.NewLike(l.input(), shape, "rectified");
  l.file().AddOperator(tflite::kMaxPool, {x}, rectified,
                       tflite::CreatePool2DOptions(l.file().builder(), tflite::Padding::VALID, 1, 1,
                                                   1, 1, Activation::RELU));
  const int both = t.Joined({x, rectified}, 1);
  const auto [w, bias] = WriteWeights(l, l.frozen.weights.at(l.output().id).values, 3);
  const int y = t.Define(l.output(), shape);
  l.file().AddOperator(
      tflite::kDepthwiseConv, {both, w, bias}, y,
      tflite::CreateDepthwiseConv2DOptions(l.file().builder(), tflite::Padding::VALID, 1, 1, 1,
                                           Activation::NONE, 1, static_cast<int>(shape[1])));
}

// XNNPACK's MEAN rounds in one way on x86-64, and in another on Arm. So the pixels become channels,
// which one filter averages.
void WriteMeanAsConvolution(const TfliteLayer& l, const Shape& images) {
  TfliteTensors& t = l.tensors;
  const int64_t pixels = images[1] * images[2];
  const int x = images[3] == 1 ? t.Get(l.input(), {1, images[0], 1, pixels})
                               : t.Transposed(t.Get(l.input(), {1, images[0], pixels, images[3]}),
                                              {0, 1, 3, 2});
  const float share = 1 / Widen(pixels);
  const int w = l.file().AddTensor({t.Name("weight"), {DType::kInt8, {1, 1, 1, pixels}}, {share}},
                                   std::string(pixels, 1));
  const Tensor zero({DType::kInt32, {1}});
  const int bias = l.file().AddTensor(
      {t.Name("bias"), zero.type(), {l.QParamsOf(l.input()).scale * share}}, zero.bytes());
  const int y = t.Define(l.output(), {1, images[0], images[3], 1});
  l.file().AddOperator(
      tflite::kConv, {x, w, bias}, y,
      tflite::CreateConv2DOptions(l.file().builder(), tflite::Padding::VALID, 1, 1));
  l.Activate(/*has_fused=*/false);
}

// The operator crops its output as SAME padding does, or not at all. Any other crop is a slice.
void WriteTransposedConvolution(const TfliteLayer& l) {
  TfliteTensors& t = l.tensors;
  const auto attrs = l.op().attrs<WindowAttrs>();
  const Shape in = l.input_shape(), out = l.output_shape(),
              crop = {0, attrs.pads[0], attrs.pads[1], 0};
  Shape whole = out;
  bool same = true;
  for (int i = 1; i <= 2; ++i) {
    const int64_t kernel = attrs.kernel[i - 1], stride = attrs.stride[i - 1];
    whole[i] = std::max((in[i] - 1) * stride + kernel, crop[i] + out[i]);
    same &= kernel >= stride && out[i] == in[i] * stride && crop[i] == (kernel - stride) / 2;
  }
  if (same) whole = out;
  const auto [w, bias] =
      WriteWeights(l,
                   l.is_float() ? Transposed(l.frozen.TensorOf(l.op().inputs[1]), {3, 1, 2, 0})
                                : TurnedBack(l.frozen.weights.at(l.output().id).values),
                   0);
  const std::vector<int32_t> inputs = {t.Ints("shape", whole), w, t.Get(l.input()), bias};
  const int y = t.Define(l.output(), whole);
  l.file().AddOperator(
      tflite::kTransposeConv, inputs, y,
      tflite::CreateTransposeConvOptions(l.file().builder(),
                                         same ? tflite::Padding::SAME : tflite::Padding::VALID,
                                         attrs.stride[1], attrs.stride[0]));
  if (whole != out) {
    const std::vector<int32_t> part = {y, t.Ints("begin", crop), t.Ints("size", out)};
    l.file().AddOperator(tflite::kSlice, part, t.Define(l.output()));
  }
  l.Activate(/*has_fused=*/false);
}

}  // namespace octavo
