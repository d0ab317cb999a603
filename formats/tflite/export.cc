// Turns each node of the integer model into the operator with the same arithmetic.
#include "formats/tflite/export.h"

#include "base/text.h"
#include "formats/tflite/tensors.h"
#include "graph/passes/lower.h"
#include "graph/ops/op.h"
#include "graph/ops/resize.h"
#include "kernels/portable/convolution.h"
#include "kernels/portable/requantize.h"

namespace octavo {
namespace {

tflite::Activation ActivationOf(const Node& requantize) {
  if (!IsReluOrRelu6(requantize.attributes)) return tflite::Activation::NONE;
  return requantize.attributes.Has("high") ? tflite::Activation::RELU6 : tflite::Activation::RELU;
}

bool Amplifies(const Tensor& table) {
  return MultiplierTable(table.values<int32_t>().data(), table.type().columns())
             .multiplier(0)
             .exponent > 0;
}

class Exporter {
 public:
  Exporter(const IntegerModel& model, DType io)
      : model_(model), g_(model.graph), io_(io), t_(model), file_(t_.file()) {}

  absl::StatusOr<Exported> Run() {
    using Method = void (Exporter::*)(const Node&);
    // Sums, views, transposes, broadcasts and spreads are exported by what reads them.
    const std::map<std::string, Method> methods = {{"quantize", &Exporter::Quantize},
                                                   {"dequantize", &Exporter::Dequantize},
                                                   {"requantize", &Exporter::Rounded},
                                                   {"max_pool", &Exporter::Pool},
                                                   {"avg_pool", &Exporter::Pool},
                                                   {"concat", &Exporter::Concat},
                                                   {"pad", &Exporter::Pad},
                                                   {"resize_nearest", &Exporter::Resize},
                                                   {"resize_bilinear", &Exporter::Resize},
                                                   {"sigmoid", &Exporter::Function},
                                                   {"tanh", &Exporter::Function},
                                                   {"hard_swish", &Exporter::Function},
                                                   {"leaky_relu", &Exporter::Function},
                                                   {"softmax", &Exporter::Function},
                                                   {"l2_normalize", &Exporter::Function},
                                                   {"prelu", &Exporter::Prelu},
                                                   {"conv", &Exporter::InFloat<&Exporter::Conv>},
                                                   {"add", &Exporter::InFloat<&Exporter::Binary>},
                                                   {"mul", &Exporter::InFloat<&Exporter::Binary>},
                                                   {"bias", &Exporter::FloatAffine},
                                                   {"affine", &Exporter::FloatAffine},
                                                   {"clamp", &Exporter::FloatClamp}};
    const ValueId input = g_.Find(kModelInput);
    t_.SetLayer(kModelInput);
    if (model_.real_input) AddInput(t_.Define(input));
    for (const Node& node : g_.nodes()) {
      if (node.phase != Phase::kMicroBatch || !methods.contains(node.op)) continue;
      t_.SetLayer(node.layer);
      (this->*methods.at(node.op))(node);
    }
    for (const ValueId output : g_.outputs()) Output(output);
    RETURN_IF_ERROR(status_);
    exported_.bytes = file_.Finish(inputs_, outputs_);
    return std::move(exported_);
  }

 private:
  void RefuseAsDead(const Node& node) {
    status_.Update(
        WouldRepeat("Layer %s gives almost nothing but zeros, from inputs far wider than that, and "
                    "LiteRT cannot compute such. Train again with a lower learning_rate.",
                    node.layer));
  }

  Port PortOf(int index) const {
    const TfliteTensor& tensor = file_.tensor(index);
    return {tensor.name, tensor.type, tensor.type.shape.size() == 4 ? "NHWC" : "NC",
            tensor.scales.empty() ? 0 : tensor.scales[0], tensor.zero_point};
  }

  void AddInput(int tensor) {
    inputs_.push_back(tensor);
    exported_.inputs.push_back(PortOf(tensor));
  }

  void Quantize(const Node& node) {
    const ValueId codes = node.outputs[0];
    const bool is_input = !model_.real_input && node.inputs[0] == g_.Find(kModelInput);
    const int x = is_input ? t_.Bind(codes, t_.OnGridOf(codes, g_.shape(codes), "", io_))
                           : t_.Get(node.inputs[0]);
    if (is_input) AddInput(x);
    if (!is_input || io_ != DType::kInt8)
      file_.AddOperator(tflite::kQuantize, {x}, t_.Define(codes));
  }

  void Dequantize(const Node& node) {
    if (std::ranges::count(g_.outputs(), node.outputs[0]) > 0) return;
    const int x = t_.Get(node.inputs[0]);
    file_.AddOperator(tflite::kDequantize, {x}, t_.Define(node.outputs[0]));
  }

  void Output(ValueId real) {
    const bool rounded = t_.ComesFrom(real, "dequantize"),
               converts = rounded && io_ != DType::kInt8;
    const ValueId last = rounded ? g_.producer(real).inputs[0] : real;
    t_.SetLayer(g_.producer(real).layer);
    const int x = t_.Get(last);
    outputs_.push_back(converts ? t_.OnGridOf(last, g_.shape(last), "output", io_) : x);
    exported_.outputs.push_back(PortOf(outputs_.back()));
    if (converts)
      file_.AddOperator(io_ == DType::kUint8 ? tflite::kQuantize : tflite::kDequantize, {x},
                        outputs_.back());
  }

  bool IsFloat(const Node& node) const { return g_.type(node.outputs[0]).dtype == DType::kFloat32; }

  // A float kernel is its own sums and its own result.
  template <bool (Exporter::*kMethod)(const Node&, const Node&)>
  void InFloat(const Node& node) {
    (this->*kMethod)(node, node);
  }

  void FloatAffine(const Node& node) {
    int x = t_.Get(node.inputs[0]);
    for (size_t i = 1; i < node.inputs.size(); ++i) {
      const bool last = i + 1 == node.inputs.size();
      const std::vector<int32_t> inputs = {
          x, t_.Floats(last ? "shift" : "factor", model_.constants[node.inputs[i]])};
      x = t_.Define(node.outputs[0]);
      file_.AddOperator(last ? tflite::kAdd : tflite::kMul, inputs, x);
    }
  }

  void FloatClamp(const Node& node) {
    int x = t_.Get(node.inputs[0]);
    for (const auto& [op, bound] :
         {std::pair(tflite::kMaximum, "low"), {tflite::kMinimum, "high"}}) {
      if (!node.attributes.Has(bound)) continue;
      const std::vector<int32_t> inputs = {
          x, t_.Floats(bound, FloatVector({node.attributes.Float(bound)}))};
      x = t_.Define(node.outputs[0]);
      file_.AddOperator(op, inputs, x);
    }
  }

  void Concat(const Node& node) {
    std::vector<int32_t> inputs;
    inputs.reserve(node.inputs.size());
    for (ValueId codes : node.inputs) inputs.push_back(t_.Get(codes));
    const auto axis = static_cast<int32_t>(g_.shape(node.outputs[0]).size()) - 1;
    const int y = t_.Define(node.outputs[0]);
    file_.AddOperator(tflite::kConcatenation, inputs, y,
                      tflite::CreateConcatOptions(file_.builder(), axis));
  }

  void Pad(const Node& node) {
    const auto side = [&](int i) { return node.attributes.Int("pads", 0, i); };
    t_.Bind(node.outputs[0],
            t_.Padded(node.inputs[0], {side(0), side(2), side(1), side(3)}, /*lowest=*/false));
  }

  void Pool(const Node& node) {
    if (node.op == "avg_pool" && !node.attributes.Has("kernel"))
      return InFloat<&Exporter::Mean>(node);
    const Window w = WindowOf(g_.shape(node.inputs[0]), node.attributes);
    const bool max = node.op == "max_pool";
    const auto [x, padding] = !max && w.padded()
                                  ? std::pair(t_.Get(node.inputs[0]), tflite::Padding::SAME)
                                  : t_.UnderWindow(node.inputs[0], w, /*lowest=*/true);
    const int y = t_.Define(node.outputs[0]);
    file_.AddOperator(max ? tflite::kMaxPool : tflite::kAveragePool, {x}, y,
                      tflite::CreatePoolOptions(file_.builder(), padding, w.x.stride, w.y.stride,
                                                w.x.kernel, w.y.kernel));
  }

  void Resize(const Node& node) {
    const auto alignment = static_cast<Alignment>(node.attributes.Int("alignment"));
    const bool corners = alignment == Alignment::kCorners, edges = alignment == Alignment::kEdges;
    const Shape shape = g_.shape(node.outputs[0]);
    const std::vector<int32_t> inputs = {t_.Get(node.inputs[0]),
                                         t_.Ints("size", {shape[1], shape[2]})};
    const int y = t_.Define(node.outputs[0]);
    if (node.op == "resize_nearest") {
      return file_.AddOperator(tflite::kResizeNearest.From(corners || edges ? 3 : 2), inputs, y,
                               tflite::CreateNearestOptions(file_.builder(), corners, edges));
    }
    file_.AddOperator(tflite::kResizeBilinear.From(edges ? 3 : 2), inputs, y,
                      tflite::CreateBilinearOptions(file_.builder(), corners, edges));
  }

  void Function(const Node& node) {
    const int x = t_.Get(node.inputs[0]), y = t_.Define(node.outputs[0]);
    flatbuffers::FlatBufferBuilder& b = file_.builder();
    if (node.op == "softmax")
      return file_.AddOperator(tflite::kSoftmax, {x}, y,
                               tflite::CreateSoftmaxOptions(b, /*beta=*/1));
    if (node.op == "l2_normalize")
      return file_.AddOperator(tflite::kL2Normalization, {x}, y, tflite::CreateL2Options(b));
    if (node.op == "leaky_relu")
      return file_.AddOperator(tflite::kLeakyRelu, {x}, y,
                               tflite::CreateLeakyOptions(b, node.attributes.Float("slope")));
    if (node.op == "hard_swish" && !IsFloat(node) &&
        file_.tensor(x).scales[0] >= 128 * file_.tensor(y).scales[0])
      RefuseAsDead(node);
    file_.AddOperator(node.op == "sigmoid" ? tflite::kLogistic
                      : node.op == "tanh"  ? tflite::kTanh
                                           : tflite::kHardSwish,
                      {x}, y);
  }

  void Prelu(const Node& node) {
    const Tensor& slopes = model_.constants[node.inputs[IsFloat(node) ? 1 : 3]];
    Shape shape(g_.shape(node.inputs[0]).size() - 1, 1);
    shape.back() = slopes.type().elements();
    const int x = t_.Get(node.inputs[0]);
    TfliteTensor tensor = {t_.Name("slopes"), {slopes.type().dtype, shape}};
    if (!IsFloat(node))
      tensor.scales = {model_.constants[g_.producer(node.inputs[3]).outputs[1]].values<float>()[0]};
    const std::vector<int32_t> inputs = {x, file_.AddTensor(tensor, slopes.bytes())};
    file_.AddOperator(tflite::kPrelu, inputs, t_.Define(node.outputs[0]));
  }

  // Each of these methods returns whether its operator has applied the clamp.
  void Rounded(const Node& requantize) {
    using Method = bool (Exporter::*)(const Node& sums, const Node& requantize);
    const std::map<std::string, Method> methods = {{"conv_sums", &Exporter::Conv},
                                                   {"add_sums", &Exporter::Binary},
                                                   {"mul_sums", &Exporter::Binary},
                                                   {"pixel_sums", &Exporter::Mean},
                                                   {"center", &Exporter::Rescale}};
    const Node& sums = g_.producer(requantize.inputs[0]);
    const bool fused = (this->*methods.at(sums.op))(sums, requantize);
    if (!fused || !IsReluOrRelu6(requantize.attributes)) Clamp(requantize);
  }

  // Most often the ends of the grid clamp already.
  void Clamp(const Node& requantize) {
    const ValueId codes = requantize.outputs[0];
    const portable::Limits limits =
        model_.constants[requantize.inputs[3]].values<portable::Limits>()[0];
    for (const auto& [op, limit, end] :
         {std::tuple(tflite::kMaximum, limits.low, 0), {tflite::kMinimum, limits.high, kMaxCode}}) {
      if (limit == end) continue;
      const int x = t_.Get(codes);
      const std::vector<int32_t> inputs = {x, t_.CodeLike(x, limit, "limit")};
      file_.AddOperator(op, inputs, t_.Define(codes));
    }
  }

  // The tensors of a convolution's weights, here in the operator's layout, and of its bias.
  std::pair<int, int> Parameters(const Node& sums, const Node& requantize, const Tensor& weights,
                                 int axis) {
    if (IsFloat(sums))
      return {t_.Floats("weight", weights),
              t_.Floats("bias", Tensor(Floats(weights.shape()[axis])))};
    const Tensor& bias = model_.constants[g_.producer(requantize.inputs[1]).outputs[1]];
    const auto scales = model_.constants[g_.producer(sums.inputs[1]).outputs[1]].values<float>();
    std::vector<float> bias_scales;
    for (float scale : scales) bias_scales.push_back(model_.GridOf(sums.inputs[0]).scale * scale);
    return {file_.AddTensor(
                {t_.Name("weight"), weights.type(), {scales.begin(), scales.end()}, 0, axis},
                weights.bytes()),
            file_.AddTensor({t_.Name("bias"), bias.type(), bias_scales}, bias.bytes())};
  }

  // A dense layer on a transposed tensor reads the original, with its weights in that order.
  int UndoTranspose(const Node& transpose, Tensor& weights) {
    const std::vector<int> order = AxisOrder(transpose);
    std::vector<int> back(order.size());
    for (int i = 0; i < std::ssize(order); ++i) back[order[i]] = i;
    const Shape filters = Batched(weights.shape()[0], SampleShape(g_.shape(transpose.outputs[0])));
    weights = Tensor(weights.type(),
                     Transposed({{weights.type().dtype, filters}, weights.data()}, back).data());
    return t_.Get(transpose.inputs[0],
                  {g_.shape(transpose.inputs[0])[0], 1, 1, weights.shape()[3]});
  }

  bool Conv(const Node& sums, const Node& requantize) {
    const ConvShape s = ConvShapeOf(ConvPass::kSums, g_.SpecOf(sums));
    const WindowAxis &down = s.window.y, &across = s.window.x;
    Tensor weights(
        {g_.type(sums.inputs[1]).dtype, {s.outputs, down.kernel, across.kernel, s.group_inputs()}},
        model_.constants[sums.inputs[1]].data());
    const ValueId source = t_.Viewed(sums.inputs[0]);
    if (t_.ComesFrom(source, "spread"))
      return TransposedConv(g_.producer(source), sums, requantize, weights);
    const bool dense = g_.shape(sums.inputs[0]).size() == 2 && s.groups == 1;
    const auto [x, padding] =
        dense && t_.ComesFrom(source, "transpose")
            ? std::pair(UndoTranspose(g_.producer(source), weights), tflite::Padding::VALID)
            : t_.UnderWindow(sums.inputs[0], s.window, /*lowest=*/false);
    const bool depthwise = s.groups > 1 && s.groups == s.inputs;
    const auto [w, bias] =
        Parameters(sums, requantize, depthwise ? Transposed(weights, {3, 1, 2, 0}) : weights,
                   depthwise ? 3 : 0);
    const int y = t_.Define(requantize.outputs[0], AsImages(g_.shape(requantize.outputs[0])));
    if (depthwise) {
      file_.AddOperator(tflite::kDepthwiseConv, {x, w, bias}, y,
                        tflite::CreateDepthwiseOptions(
                            file_.builder(), padding, across.stride, down.stride, s.group_outputs(),
                            ActivationOf(requantize), across.dilation, down.dilation));
    } else {
      file_.AddOperator(
          tflite::kConv.From(s.groups > 1 ? 6 : 3), {x, w, bias}, y,
          tflite::CreateConvOptions(file_.builder(), padding, across.stride, down.stride,
                                    ActivationOf(requantize), across.dilation, down.dilation));
    }
    return true;
  }

  // The operator cuts its output as SAME does, or not at all. Any other cut is a slice of the
  // whole.
  bool TransposedConv(const Node& spread, const Node& sums, const Node& requantize,
                      const Tensor& turned) {
    const Attributes& a = spread.attributes;
    const ValueId codes = requantize.outputs[0];
    const Shape in = g_.shape(spread.inputs[0]), out = g_.shape(codes),
                cut = {0, a.Int("pads", 0, 0), a.Int("pads", 0, 1), 0};
    Shape whole = out;
    bool same = true;
    for (int i = 1; i <= 2; ++i) {
      const int64_t kernel = turned.shape()[i], stride = a.Int("stride", 1, i - 1);
      whole[i] = std::max((in[i] - 1) * stride + kernel, cut[i] + out[i]);
      same &= kernel >= stride && out[i] == in[i] * stride && cut[i] == (kernel - stride) / 2;
    }
    if (same) whole = out;
    Tensor weights(turned.type());
    const int64_t width = turned.shape()[3] * SizeOf(turned.type().dtype),
                  taps = turned.shape()[1] * turned.shape()[2];
    for (int64_t row = 0; row < turned.type().rows(); ++row)
      std::copy_n(turned.data() + (row + taps - 1 - 2 * (row % taps)) * width, width,
                  weights.data() + row * width);
    const auto [w, bias] = Parameters(sums, requantize, weights, 0);
    const std::vector<int32_t> inputs = {t_.Ints("shape", whole), w, t_.Get(spread.inputs[0]),
                                         bias};
    const int y = t_.Define(codes, whole);
    file_.AddOperator(tflite::kTransposeConv, inputs, y,
                      tflite::CreateTransposeConvOptions(
                          file_.builder(), same ? tflite::Padding::SAME : tflite::Padding::VALID,
                          a.Int("stride", 1, 1), a.Int("stride", 1, 0)));
    if (whole == out) return false;
    const std::vector<int32_t> part = {y, t_.Ints("begin", cut), t_.Ints("size", out)};
    file_.AddOperator(tflite::kSlice, part, t_.Define(codes));
    return false;
  }

  bool Binary(const Node& sums, const Node& requantize) {
    std::vector<int32_t> inputs;
    for (const ValueId codes : {sums.inputs[0], sums.inputs[1]}) {
      const ValueId original =
          t_.ComesFrom(codes, "broadcast") ? g_.producer(codes).inputs[0] : codes;
      inputs.push_back(t_.Get(original, g_.shape(codes).size() == 4 ? AsImages(g_.shape(original))
                                                                    : g_.shape(original)));
    }
    const bool amplifies = !IsFloat(sums) && Amplifies(model_.constants[requantize.inputs[2]]);
    const int y = t_.Define(requantize.outputs[0]);
    if (sums.op.starts_with("mul")) {
      file_.AddOperator(tflite::kMul.From(amplifies ? 3 : 2), inputs, y,
                        tflite::CreateMulOptions(file_.builder(), ActivationOf(requantize)));
    } else {
      if (amplifies) RefuseAsDead(sums);
      file_.AddOperator(tflite::kAdd, inputs, y,
                        tflite::CreateAddOptions(file_.builder(), ActivationOf(requantize)));
    }
    return true;
  }

  bool Mean(const Node& sums, const Node& requantize) {
    const Shape in = g_.shape(sums.inputs[0]);
    const bool keeps_axes = g_.shape(requantize.outputs[0]) == Shape{in[0], 1, 1, in[3]};
    const std::vector<int32_t> inputs = {t_.Get(sums.inputs[0]), t_.Ints("axes", {1, 2})};
    const int y = t_.Define(requantize.outputs[0],
                            keeps_axes ? Shape{in[0], 1, 1, in[3]} : Shape{in[0], in[3]});
    file_.AddOperator(tflite::kMean, inputs, y,
                      tflite::CreateMeanOptions(file_.builder(), keeps_axes));
    return false;
  }

  bool Rescale(const Node& sums, const Node& requantize) {
    const tflite::Activation activation = ActivationOf(requantize);
    const int x = t_.Get(sums.inputs[0]);
    file_.AddOperator(activation == tflite::Activation::NONE   ? tflite::kQuantize
                      : activation == tflite::Activation::RELU ? tflite::kRelu
                                                               : tflite::kRelu6,
                      {x}, t_.Define(requantize.outputs[0]));
    return true;
  }

  const IntegerModel& model_;
  const Graph& g_;
  DType io_;

  TfliteTensors t_;
  TfliteFile& file_;
  std::vector<int32_t> inputs_, outputs_;
  Exported exported_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<Exported> ExportTflite(const IntegerModel& model, DType io) {
  constexpr int64_t kLargestFile = int64_t{2000} << 20;
  int64_t bytes = 0;
  for (const Tensor& constant : model.constants) {
    if (constant.type().dtype == DType::kInt8) bytes += std::ssize(constant.bytes());
  }
  if (bytes > kLargestFile) {
    return BadInput("The model takes %s, and a .tflite file holds %s. Make it smaller.",
                    ByteSize(bytes), ByteSize(kLargestFile));
  }
  return Exporter(model, io).Run();
}

}  // namespace octavo
