#include "formats/onnx/export_ops.h"

#include <algorithm>

#include "formats/onnx/writing.h"
#include "graph/ops/op.h"
#include "kernels/portable/normalization.h"
#include "kernels/portable/window.h"

namespace octavo {
namespace {

std::string WriteWindowed(const Writing& w, const std::string& op) {
  const Window window = WindowOf(w.in(), w.node.attrs<WindowAttrs>());
  const WindowAxis &y = window.y, &x = window.x;
  OnnxWriter::NodeBuilder node = w.out.Node(op, w.inputs);
  node.Ints("kernel_shape", {y.kernel, x.kernel})
      .Ints("strides", {y.stride, x.stride})
      .Ints("pads", {y.before, x.before, y.after, x.after});
  if (op == "Conv")
    node.Ints("dilations", {y.dilation, x.dilation})
        .Int("group", w.node.attrs<WindowAttrs>().groups);
  return node.output();
}

std::string WriteConvTranspose(const Writing& w) {
  const auto window = w.node.attrs<WindowAttrs>();
  Shape pads(window.pads.begin(), window.pads.end());
  const Shape extra = {std::max<int64_t>(0, -pads[2]), std::max<int64_t>(0, -pads[3])};
  for (int i = 0; i < 2; ++i) pads[2 + i] += extra[i];
  return w.out.Node("ConvTranspose", w.inputs)
      .Ints("kernel_shape", {window.kernel[0], window.kernel[1]})
      .Ints("strides", {window.stride[0], window.stride[1]})
      .Ints("pads", pads)
      .Ints("output_padding", extra)
      .output();
}

// Gemm takes only vectors. A quantized layer on anything else is written by the QDQ writer.
std::string WriteDense(const Writing& w) {
  const bool is_transposed = w.node.attrs<DenseAttrs>().transposed;
  if (w.in().size() == 2)
    return w.out.Node("Gemm", w.inputs).Int("transB", is_transposed ? 0 : 1).output();
  const std::string weights = is_transposed ? w.inputs[1] : w.Permuted(w.inputs[1], {1, 0});
  return w.ToTheirs(w.out.Node("MatMul", {w.ToOurs(w.inputs[0], w.x()), weights}).output(), w.y());
}

std::string WriteMatmulNode(const Writing& w) {
  std::vector<int> order = InverseOrder(w.OrderOf(w.node.inputs[1]));
  if (w.node.attrs<ProductAttrs>().transposes_second)
    std::swap(order.back(), order[order.size() - 2]);
  return w.ToTheirs(
      w.out.Node("MatMul", {w.ToOurs(w.inputs[0], w.x()), w.Permuted(w.inputs[1], order)}).output(),
      w.y());
}

std::string WriteConstantNode(const Writing& w) {
  const std::string one =
      w.out.Node("Reshape", {w.inputs[0], w.out.Ints("shape", w.result())}).output();
  return w.out.RepeatedForBatch(w.ToTheirs(one, w.y()), w.result().size());
}

std::string WriteEmbeddingNode(const Writing& w) {
  return w.ToTheirs(w.out.Node("Gather", {w.inputs[1], w.ToOurs(w.inputs[0], w.x())}).output(),
                    w.y());
}

std::string WriteGatherNode(const Writing& w) {
  const auto [axis, indices] = w.node.attrs<GatherAttrs>();
  return w.out
      .Node("Gather", {w.inputs[0], w.out.Ints("indices", {indices.begin(), indices.end()})})
      .Int("axis", w.Axis(axis))
      .output();
}

std::string WriteConcatNode(const Writing& w) {
  return w.out.Node("Concat", w.inputs)
      .Int("axis", w.Axis(w.node.attrs<ConcatAttrs>().AxisOf(w.in())))
      .output();
}

std::string WriteSoftmax(const Writing& w) {
  const float gain = w.node.attrs<SoftmaxAttrs>().gain;
  const std::string x = gain == 1
                            ? w.inputs[0]
                            : w.out.Node("Mul", {w.inputs[0], w.out.Scalar("gain", gain)}).output();
  return w.out.Node("Softmax", {x}).Int("axis", w.ChannelAxis()).output();
}

std::string WriteStandardized(const Writing& w) {
  const auto [epsilon, centres] = w.node.attrs<LayerNormAttrs>();
  const auto mean = [&](const std::string& x) {
    return w.out.Node("ReduceMean", {x}).Ints("axes", {w.ChannelAxis()}).output();
  };
  const std::string x =
      centres ? w.out.Node("Sub", {w.inputs[0], mean(w.inputs[0])}).output() : w.inputs[0];
  const std::string variance = mean(w.out.Node("Mul", {x, x}).output());
  const std::string sum =
      w.out.Node("Add", {variance, w.out.Scalar("epsilon", Widen(epsilon))}).output();
  return w.out.Node("Div", {x, w.out.Node("Sqrt", {sum}).output()}).output();
}

std::string WriteClamp(const Writing& w) {
  const auto clamp = w.node.attrs<ClampAttrs>();
  if (clamp.IsReluOrRelu6() && !clamp.has_high()) return w.out.Node("Relu", w.inputs).output();
  return w.out
      .Node("Clip", {w.inputs[0], clamp.has_low() ? w.out.Scalar("low", clamp.low) : "",
                     clamp.has_high() ? w.out.Scalar("high", clamp.high) : ""})
      .output();
}

std::string WriteBinary(const Writing& w, const std::string& op) {
  const auto input = [&](size_t i) {
    const ValueId id = w.node.inputs[i];
    const Shape shape = w.model.shape(id), widened = WithRank(shape, w.result().size());
    if (shape == widened) return w.inputs[i];
    if (shape.size() == 2 && w.model.IsImage(w.y())) return w.Unsqueezed(w.inputs[i], {2, 3});
    return w.ToTheirs(w.Reshaped(w.ToOurs(w.inputs[i], id), SampleShape(widened)), w.y());
  };
  return w.out.Node(op, {input(0), input(1)}).output();
}

std::string WritePerChannel(const Writing& w, const std::string& op, const std::string& x,
                            size_t input) {
  return w.out
      .Node(op,
            {x, w.model.IsImage(w.y()) ? w.Unsqueezed(w.inputs[input], {1, 2}) : w.inputs[input]})
      .output();
}

// ONNX normalizes along the second axis.
std::string WriteBatchNorm(const Writing& w) {
  const Layout layout = w.ChannelAxis() == 1 ? Layout::kPlain : Layout::kChannelsLast;
  const std::vector<int> order = ChannelsFirstOrder(layout, w.in().size());
  Names inputs = w.inputs;
  inputs[0] = w.Permuted(inputs[0], order);
  return w.Permuted(w.out.Node("BatchNormalization", inputs)
                        .Float("epsilon", Widen(w.node.attrs<BatchNormAttrs>().epsilon))
                        .output(),
                    InverseOrder(order));
}

// ONNX normalizes along the last axis.
std::string WriteLayerNorm(const Writing& w) {
  constexpr int64_t kFirstWithLayerNorm = 17;
  if (!w.node.attrs<LayerNormAttrs>().centres)
    return WritePerChannel(w, "Add", WritePerChannel(w, "Mul", WriteStandardized(w), 1), 2);
  w.out.RequireOpset(kFirstWithLayerNorm);
  return w.ToTheirs(
      w.out.Node("LayerNormalization", {w.ToOurs(w.inputs[0], w.x()), w.inputs[1], w.inputs[2]})
          .Float("epsilon", Widen(w.node.attrs<LayerNormAttrs>().epsilon))
          .output(),
      w.y());
}

std::string WriteGlobalPool(const Writing& w, const std::string& op) {
  return w.out.Node("Flatten", {w.out.Node(op, w.inputs).output()}).output();
}

std::string WriteMean(const Writing& w) {
  const auto [first, last] = w.node.attrs<MeanAttrs>().axes;
  if (w.model.IsImage(w.x()) && first == 1 && last == 2)
    return w.out.Node("GlobalAveragePool", w.inputs).output();
  Shape axes;
  for (int axis = first; axis <= last; ++axis) axes.push_back(w.Axis(axis));
  return w.out.Node("ReduceMean", w.inputs).Ints("axes", axes).output();
}

std::string WritePad(const Writing& w) {
  const auto [top, left, bottom, right] = w.node.attrs<PadAttrs>().pads;
  return w.out
      .Node("Pad", {w.inputs[0], w.out.Ints("pads", {0, 0, top, left, 0, 0, bottom, right})})
      .output();
}

std::string WriteReshape(const Writing& w) {
  if (w.in() == w.result()) return As("Identity")(w);
  return w.ToTheirs(w.Reshaped(w.ToOurs(w.inputs[0], w.x()), SampleShape(w.result())), w.y());
}

std::string WriteSlice(const Writing& w) {
  const auto [axis, begin, size] = w.node.attrs<SliceAttrs>();
  return w.out
      .Node("Slice", {w.inputs[0], w.out.Ints("starts", {begin}),
                      w.out.Ints("ends", {begin + size}), w.out.Ints("axes", {w.Axis(axis)})})
      .output();
}

std::string WriteTranspose(const Writing& w) {
  const std::vector<int> order = w.node.attrs<TransposeAttrs>().WithBatch();
  return w.ToTheirs(w.out.Node("Transpose", {w.ToOurs(w.inputs[0], w.x())})
                        .Ints("perm", {order.begin(), order.end()})
                        .output(),
                    w.y());
}

std::string WriteResize(const Writing& w) {
  const Alignment alignment = w.node.attrs<ResizeAttrs>().alignment;
  const Shape in = w.in(), out = w.result();
  // By scales where those are exact, since sizes would have to name the batch.
  const bool whole = out[1] % in[1] == 0 && out[2] % in[2] == 0;
  Names inputs = {w.inputs[0], "", ""};
  if (whole) {
    const Shape scales = {1, 1, out[1] / in[1], out[2] / in[2]};
    inputs[2] = w.out.Constant("scales", FloatVector({scales.begin(), scales.end()}));
  } else {
    const std::string kept =
        w.out
            .Node("Slice", {w.out.Node("Shape", w.inputs).output(), w.out.Ints("starts", {0}),
                            w.out.Ints("ends", {2})})
            .output();
    inputs.push_back(
        w.out.Node("Concat", {kept, w.out.Ints("size", {out[1], out[2]})}).Int("axis", 0).output());
  }
  return w.out.Node("Resize", inputs)
      .Text("mode", w.node.op == "resize_nearest" ? "nearest" : "linear")
      .Text("coordinate_transformation_mode", alignment == Alignment::kCorners ? "align_corners"
                                              : alignment == Alignment::kEdges ? "half_pixel"
                                                                               : "asymmetric")
      .Text("nearest_mode", alignment == Alignment::kFirstPixels ? "floor" : "round_prefer_ceil")
      .output();
}

OpWriter AlongChannels(const std::string& op) {
  return [op](const Writing& w) {
    return w.out.Node(op, w.inputs).Int("axis", w.ChannelAxis()).output();
  };
}

OpWriter With(std::string (*write)(const Writing&, const std::string&), const std::string& op) {
  return [=](const Writing& w) { return write(w, op); };
}

OpWriters AllOpWriters() {
  using W = const Writing&;
  OpWriters writers = {
      {"add", With(WriteBinary, "Add")},
      {"affine",
       [](W w) { return WritePerChannel(w, "Add", WritePerChannel(w, "Mul", w.inputs[0], 1), 2); }},
      {"avg_pool", With(WriteWindowed, "AveragePool")},
      {"batch_norm", WriteBatchNorm},
      {"bias", [](W w) { return WritePerChannel(w, "Add", w.inputs[0], 1); }},
      {"clamp", WriteClamp},
      {"concat", WriteConcatNode},
      {"constant", WriteConstantNode},
      {"conv", With(WriteWindowed, "Conv")},
      {"conv_transpose", WriteConvTranspose},
      {"dense", WriteDense},
      {"dropout", [](W w) { return w.inputs[0]; }},
      {"embedding", WriteEmbeddingNode},
      {"flatten", WriteReshape},
      {"gather", WriteGatherNode},
      {"global_avg_pool", With(WriteGlobalPool, "GlobalAveragePool")},
      {"global_max_pool", With(WriteGlobalPool, "GlobalMaxPool")},
      {"hard_swish", As("HardSwish")},
      {"l2_normalize", AlongChannels("LpNormalization")},
      {"layer_norm", WriteLayerNorm},
      {"leaky_relu",
       [](W w) {
         return w.out.Node("LeakyRelu", w.inputs)
             .Float("alpha", Widen(w.node.attrs<LeakyReluAttrs>().slope))
             .output();
       }},
      {"matmul", WriteMatmulNode},
      {"max_pool", With(WriteWindowed, "MaxPool")},
      {"mean", WriteMean},
      {"mul", With(WriteBinary, "Mul")},
      {"pad", WritePad},
      {"prelu", [](W w) { return WritePerChannel(w, "PRelu", w.inputs[0], 1); }},
      {"reshape", WriteReshape},
      {"resize_bilinear", WriteResize},
      {"resize_nearest", WriteResize},
      {"sigmoid", As("Sigmoid")},
      {"slice", WriteSlice},
      {"softmax", WriteSoftmax},
      {"standardize", WriteStandardized},
      {"tanh", As("Tanh")},
      {"transpose", WriteTranspose}};
  AddFunctionWriters(writers);
  AddRegionWriters(writers);
  return writers;
}

}  // namespace

std::string WriteOp(OnnxWriter& out, const ModelGraph& model, const Node& node, Names inputs) {
  static const OpWriters kWriters = AllOpWriters();
  out.SetLayer(node.layer);
  return kWriters.at(node.op)({out, model, node, std::move(inputs)});
}

std::string WriteFloatOp(OnnxWriter& out, const ModelGraph& model, const TensorMap& tensors,
                         const Node& node, absl::FunctionRef<std::string(ValueId)> read) {
  Names inputs;
  for (const ValueId id : node.inputs) {
    const Value& value = model.value(id);
    if (!value.fixed()) {
      inputs.push_back(read(id));
    } else if (value.type.dtype == DType::kFloat32) {
      const Tensor& tensor = value.persistent() ? tensors.at(value.name) : value.data;
      inputs.push_back(
          value.persistent()
              ? out.Weights(value.name, ToChannelsFirst(tensor, value.layout))
              : out.Initializer(node.layer + "/constant", ToChannelsFirst(tensor, value.layout)));
    }
  }
  return WriteOp(out, model, node, std::move(inputs));
}

}  // namespace octavo
