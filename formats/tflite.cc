// Turns each node of the integer model into the operator with the same arithmetic.
#include "formats/tflite.h"

#include "base/text.h"
#include "formats/tflite_file.h"
#include "kernels/portable/convolution.h"

namespace octavo {
namespace {

constexpr TfliteOp kAdd = {0, 2}, kAveragePool = {1, 2}, kConcatenation = {2, 2}, kConv = {3, 3},
                   kGroupedConv = {3, 6}, kDepthwiseConv = {4, 3}, kDequantize = {6, 2},
                   kMaxPool = {17, 2}, kRelu = {19, 2}, kRelu6 = {21, 2}, kReshape = {22, 1},
                   kPad = {34, 2}, kMean = {40, 2}, kPadWithValue = {60, 2}, kQuantize = {114, 1};

tflite::Activation ActivationOf(const Node& requantize) {
  if (!requantize.attributes.Has("low")) return tflite::Activation::NONE;
  return requantize.attributes.Has("high") ? tflite::Activation::RELU6 : tflite::Activation::RELU;
}

// Vectors are images of one pixel to a convolution.
Shape AsImages(const Shape& shape) {
  return shape.size() == 2 ? Shape{shape[0], 1, 1, shape[1]} : shape;
}

// XNNPACK gets SAME wrong where an axis has input left over, which takes a stride above the window.
bool IsSafelySame(const Window& w) {
  const auto covers = [](const WindowAxis& a) { return (a.out - 1) * a.stride + a.span() >= a.in; };
  return w.IsSame() && covers(w.y) && covers(w.x);
}

class Exporter {
 public:
  Exporter(const IntegerModel& model, DType io) : model_(model), g_(model.graph), io_(io) {}

  absl::StatusOr<Exported> Run() {
    using Method = void (Exporter::*)(const Node&);
    const std::map<std::string, Method> methods = {{"quantize", &Exporter::Input},
                                                   {"dequantize", &Exporter::Output},
                                                   {"requantize", &Exporter::Rounded},
                                                   {"max_pool", &Exporter::Pool},
                                                   {"avg_pool", &Exporter::Pool},
                                                   {"concat", &Exporter::Concat},
                                                   {kView, &Exporter::View}};
    for (const Node& node : g_.nodes()) {
      // Sums are exported with the node that rounds them.
      if (node.phase != Phase::kMicroBatch || g_.type(node.outputs[0]).dtype == DType::kInt32)
        continue;
      layer_ = node.layer;
      (this->*methods.at(node.op))(node);
    }
    RETURN_IF_ERROR(status_);
    exported_.bytes = file_.Finish(inputs_, outputs_);
    return std::move(exported_);
  }

 private:
  std::string Name(const std::string& part = "") {
    std::string name = part.empty() ? layer_ : layer_ + "/" + part;
    if (const int earlier = names_[name]++) absl::StrAppend(&name, "/", earlier);
    return name;
  }

  // A new activation on the grid of `codes`.
  int OnGridOf(ValueId codes, const Shape& shape, const std::string& part = "",
               DType dtype = DType::kInt8) {
    const Grid grid = model_.GridOf(codes);
    TfliteTensor tensor = {Name(part), {dtype, shape}};
    if (dtype != DType::kFloat32) {
      tensor.scales = {grid.scale};
      tensor.zero_point = static_cast<int>(grid.zero) - (dtype == DType::kInt8 ? kCodeOffset : 0);
    }
    return file_.AddTensor(std::move(tensor));
  }

  int Define(ValueId codes, const Shape& shape) { return tensors_[codes] = OnGridOf(codes, shape); }
  int Define(ValueId codes) { return Define(codes, g_.shape(codes)); }

  // Reshapes only where a reader needs it, so that dense layers follow one another directly.
  int Get(ValueId codes, const Shape& shape) {
    const int x = tensors_.at(codes);
    if (file_.tensor(x).type.shape == shape) return x;
    const std::vector<int32_t> sizes(shape.begin(), shape.end());
    const int y = OnGridOf(codes, shape, "reshaped");
    file_.AddOperator(kReshape, {x, file_.AddInts(Name("shape"), {std::ssize(sizes)}, sizes)}, y,
                      tflite::CreateReshapeOptionsDirect(file_.builder(), &sizes));
    return y;
  }
  int Get(ValueId codes) { return Get(codes, g_.shape(codes)); }

  // The images `codes` and the padding to read them with. Any but SAME is written out, as zeros or
  // as the lowest value.
  std::pair<int, tflite::Padding> Padded(ValueId codes, const Window& w, bool lowest) {
    const int x = Get(codes, AsImages(g_.shape(codes)));
    if (!w.padded()) return {x, tflite::Padding::VALID};
    if (IsSafelySame(w)) return {x, tflite::Padding::SAME};
    std::vector<int32_t> inputs = {
        x, file_.AddInts(Name("padding"), {4, 2},
                         {0, 0, w.y.before, w.y.after, w.x.before, w.x.after, 0, 0})};
    if (lowest && file_.tensor(x).zero_point != INT8_MIN) {
      const TfliteTensor like = file_.tensor(x);
      inputs.push_back(file_.AddTensor(
          {Name("lowest"), {DType::kInt8, {1}}, like.scales, like.zero_point}, "\x80"));
    }
    const int y =
        OnGridOf(codes, {w.batch, w.y.padded(), w.x.padded(), g_.type(codes).columns()}, "padded");
    file_.AddOperator(inputs.size() == 2 ? kPad : kPadWithValue, inputs, y);
    return {y, tflite::Padding::VALID};
  }

  Port PortOf(int index) const {
    const TfliteTensor& tensor = file_.tensor(index);
    return {tensor.name, tensor.type, tensor.type.shape.size() == 4 ? "NHWC" : "NC",
            tensor.scales.empty() ? 0 : tensor.scales[0], tensor.zero_point};
  }

  void Input(const Node& node) {
    const ValueId codes = node.outputs[0];
    inputs_.push_back(tensors_[codes] = OnGridOf(codes, g_.shape(codes), "", io_));
    exported_.inputs.push_back(PortOf(inputs_.back()));
    if (io_ != DType::kInt8) file_.AddOperator(kQuantize, {inputs_.back()}, Define(codes));
  }

  void Output(const Node& node) {
    const ValueId codes = node.inputs[0];
    const int x = Get(codes);
    outputs_.push_back(io_ == DType::kInt8 ? x : OnGridOf(codes, g_.shape(codes), "output", io_));
    exported_.outputs.push_back(PortOf(outputs_.back()));
    if (io_ != DType::kInt8)
      file_.AddOperator(io_ == DType::kUint8 ? kQuantize : kDequantize, {x}, outputs_.back());
  }

  void View(const Node& node) { tensors_[node.outputs[0]] = tensors_.at(node.inputs[0]); }

  void Concat(const Node& node) {
    std::vector<int32_t> inputs;
    inputs.reserve(node.inputs.size());
    for (ValueId codes : node.inputs) inputs.push_back(Get(codes));
    const auto axis = static_cast<int32_t>(g_.shape(node.outputs[0]).size()) - 1;
    const int y = Define(node.outputs[0]);
    file_.AddOperator(kConcatenation, inputs, y,
                      tflite::CreateConcatOptions(file_.builder(), axis));
  }

  void Pool(const Node& node) {
    const Window w = WindowOf(g_.shape(node.inputs[0]), node.attributes);
    const bool max = node.op == "max_pool";
    const auto [x, padding] = !max && w.padded()
                                  ? std::pair(Get(node.inputs[0]), tflite::Padding::SAME)
                                  : Padded(node.inputs[0], w, /*lowest=*/true);
    const int y = Define(node.outputs[0]);
    file_.AddOperator(max ? kMaxPool : kAveragePool, {x}, y,
                      tflite::CreatePoolOptions(file_.builder(), padding, w.x.stride, w.y.stride,
                                                w.x.kernel, w.y.kernel));
  }

  void Rounded(const Node& requantize) {
    using Method = void (Exporter::*)(const Node& sums, const Node& requantize);
    const std::map<std::string, Method> methods = {{"conv_sums", &Exporter::Conv},
                                                   {"add_sums", &Exporter::Add},
                                                   {"pixel_sums", &Exporter::Mean},
                                                   {"center", &Exporter::Clamp}};
    const Node& sums = g_.producer(requantize.inputs[0]);
    (this->*methods.at(sums.op))(sums, requantize);
  }

  void Conv(const Node& sums, const Node& requantize) {
    const ConvShape s = ConvShapeOf(ConvPass::kSums, g_.SpecOf(sums));
    const WindowAxis &down = s.window.y, &across = s.window.x;
    const bool depthwise = s.groups > 1 && s.groups == s.inputs;
    Tensor weights({DType::kInt8, {s.outputs, down.kernel, across.kernel, s.group_inputs()}},
                   model_.constants[sums.inputs[1]].data());
    if (depthwise) weights = Transposed(weights, {3, 1, 2, 0});
    const Tensor& bias = model_.constants[g_.producer(requantize.inputs[1]).outputs[1]];
    const auto scales = model_.constants[g_.producer(sums.inputs[1]).outputs[1]].values<float>();
    std::vector<float> bias_scales;
    for (float scale : scales) bias_scales.push_back(model_.GridOf(sums.inputs[0]).scale * scale);

    const auto [x, padding] = Padded(sums.inputs[0], s.window, /*lowest=*/false);
    const std::vector<int32_t> inputs = {
        x,
        file_.AddTensor(
            {Name("weight"), weights.type(), {scales.begin(), scales.end()}, 0, depthwise ? 3 : 0},
            weights.bytes()),
        file_.AddTensor({Name("bias"), bias.type(), bias_scales}, bias.bytes())};
    const int y = Define(requantize.outputs[0], AsImages(g_.shape(requantize.outputs[0])));
    if (depthwise) {
      return file_.AddOperator(
          kDepthwiseConv, inputs, y,
          tflite::CreateDepthwiseOptions(file_.builder(), padding, across.stride, down.stride,
                                         s.group_outputs(), ActivationOf(requantize),
                                         across.dilation, down.dilation));
    }
    file_.AddOperator(
        s.groups > 1 ? kGroupedConv : kConv, inputs, y,
        tflite::CreateConvOptions(file_.builder(), padding, across.stride, down.stride,
                                  ActivationOf(requantize), across.dilation, down.dilation));
  }

  void Add(const Node& sums, const Node& requantize) {
    const Tensor& table = model_.constants[requantize.inputs[2]];
    if (MultiplierTable(table.values<int32_t>().data(), table.type().columns())
            .multiplier(0)
            .exponent > 0) {
      status_.Update(WouldRepeat(
          "Layer %s gives almost nothing but zeros, from inputs far wider "
          "than that, and LiteRT cannot add such. Train again with a lower learning_rate.",
          layer_));
    }
    const std::vector<int32_t> inputs = {Get(sums.inputs[0]), Get(sums.inputs[1])};
    const int y = Define(requantize.outputs[0]);
    file_.AddOperator(kAdd, inputs, y,
                      tflite::CreateAddOptions(file_.builder(), ActivationOf(requantize)));
  }

  void Mean(const Node& sums, const Node& requantize) {
    const std::vector<int32_t> inputs = {Get(sums.inputs[0]),
                                         file_.AddInts(Name("axes"), {2}, {1, 2})};
    const int y = Define(requantize.outputs[0]);
    file_.AddOperator(kMean, inputs, y,
                      tflite::CreateMeanOptions(file_.builder(), /*keep_dims=*/false));
    // MEAN has no activation of its own. On one grid, a separate one only clamps.
    if (ActivationOf(requantize) != tflite::Activation::NONE) Activate(y, requantize);
  }

  void Clamp(const Node& sums, const Node& requantize) {
    Activate(Get(sums.inputs[0]), requantize);
  }

  void Activate(int x, const Node& requantize) {
    const bool six = ActivationOf(requantize) == tflite::Activation::RELU6;
    file_.AddOperator(six ? kRelu6 : kRelu, {x}, Define(requantize.outputs[0]));
  }

  const IntegerModel& model_;
  const Graph& g_;
  DType io_;
  TfliteFile file_;
  std::string layer_;
  std::map<std::string, int> names_;  // With how often each is used.
  std::map<ValueId, int> tensors_;
  std::vector<int32_t> inputs_, outputs_;
  Exported exported_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<Exported> ExportTflite(const IntegerModel& model, DType io) {
  constexpr int64_t kLargestFile = int64_t{2000} << 20;
  int64_t bytes = 0;
  for (const Tensor& constant : model.constants) {
    if (constant.type().dtype != DType::kFloat32) bytes += std::ssize(constant.bytes());
  }
  if (bytes > kLargestFile) {
    return BadInput("The model takes %s, and a .tflite file holds %s. Make it smaller.",
                    ByteSize(bytes), ByteSize(kLargestFile));
  }
  return Exporter(model, io).Run();
}

}  // namespace octavo
