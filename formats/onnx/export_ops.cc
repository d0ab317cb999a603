#include "formats/onnx/export_ops.h"

#include <algorithm>

#include "graph/ops/op.h"
#include "graph/ops/resize.h"
#include "kernels/portable/window.h"

namespace octavo {
namespace {

using Names = std::vector<std::string>;

struct Writing {
  Shape in(size_t i = 0) const { return model.shape(node.inputs[i]); }
  Shape result() const { return model.shape(node.outputs[0]); }
  Shape Pair(const char* name, int otherwise) const {
    return {node.attributes.Int(name, otherwise, 0), node.attributes.Int(name, otherwise, 1)};
  }
  Shape Pads() const {
    return {Pair("pads", 0)[0], Pair("pads", 0)[1], node.attributes.Int("pads", 0, 2),
            node.attributes.Int("pads", 0, 3)};
  }

  // A vector, or one for each sample, with two more axes if it is to meet an image.
  std::string AgainstImage(const std::string& x, const Shape& axes) const {
    return result().size() == 4 ? out.Node("Unsqueeze", {x, out.Ints("axes", axes)}).output() : x;
  }
  // Between ONNX's order of an image's axes and ours.
  std::string ToOurs(const std::string& x, const Shape& shape) const {
    return Permuted(x, shape, {0, 2, 3, 1});
  }
  std::string ToTheirs(const std::string& x, const Shape& shape) const {
    return Permuted(x, shape, {0, 3, 1, 2});
  }
  std::string Permuted(const std::string& x, const Shape& shape, const Shape& order) const {
    return shape.size() == 4 ? out.Node("Transpose", {x}).Ints("perm", order).output() : x;
  }

  OnnxWriter& out;
  const Graph& model;
  const Node& node;
  Names inputs;
};

std::string WriteWindowed(const Writing& w, const std::string& op) {
  const Window window = WindowOf(w.in(), w.node.attributes);
  const WindowAxis &y = window.y, &x = window.x;
  OnnxWriter::NodeBuilder node = w.out.Node(op, w.inputs);
  node.Ints("kernel_shape", {y.kernel, x.kernel})
      .Ints("strides", {y.stride, x.stride})
      .Ints("pads", {y.before, x.before, y.after, x.after});
  if (op == "Conv")
    node.Ints("dilations", {y.dilation, x.dilation})
        .Int("group", w.node.attributes.Int("groups", 1));
  return node.output();
}

std::string WriteConvTranspose(const Writing& w) {
  Shape pads = w.Pads();
  const Shape extra = {std::max<int64_t>(0, -pads[2]), std::max<int64_t>(0, -pads[3])};
  for (int i = 0; i < 2; ++i) pads[2 + i] += extra[i];
  return w.out.Node("ConvTranspose", w.inputs)
      .Ints("kernel_shape", w.Pair("kernel", 1))
      .Ints("strides", w.Pair("stride", 1))
      .Ints("pads", pads)
      .Ints("output_padding", extra)
      .output();
}

std::string WriteClamp(const Writing& w) {
  const Attributes& a = w.node.attributes;
  if (IsReluOrRelu6(a) && !a.Has("high")) return w.out.Node("Relu", w.inputs).output();
  const auto bound = [&](const char* name) {
    return a.Has(name) ? w.out.Scalar(name, a.Float(name)) : "";
  };
  return w.out.Node("Clip", {w.inputs[0], bound("low"), bound("high")}).output();
}

std::string WriteBinary(const Writing& w, const std::string& op) {
  const auto input = [&](size_t i) {
    return w.in(i).size() == 2 ? w.AgainstImage(w.inputs[i], {2, 3}) : w.inputs[i];
  };
  return w.out.Node(op, {input(0), input(1)}).output();
}

std::string WritePerChannel(const Writing& w, const std::string& op, const std::string& x,
                            size_t input) {
  return w.out.Node(op, {x, w.AgainstImage(w.inputs[input], {1, 2})}).output();
}

std::string WriteGlobalPool(const Writing& w, const std::string& op) {
  return w.out.Node("Flatten", {w.out.Node(op, w.inputs).output()}).output();
}

std::string WriteMean(const Writing& w) {
  const Shape ours = w.Pair("axes", 0);
  if (w.in().size() == 4 && ours == Shape{1, 2})
    return w.out.Node("GlobalAveragePool", w.inputs).output();
  Shape axes;
  for (int64_t axis = ours[0]; axis <= ours[1]; ++axis)
    axes.push_back(w.in().size() == 4 ? axis % 3 + 1 : axis);
  return w.out.Node("ReduceMean", w.inputs).Ints("axes", axes).output();
}

std::string WriteReshape(const Writing& w) {
  const std::string x = w.ToOurs(w.inputs[0], w.in());
  return w.ToTheirs(
      w.out.Node("Reshape", {x, w.out.Ints("shape", Batched(0, SampleShape(w.result())))}).output(),
      w.result());
}

std::string WriteTranspose(const Writing& w) {
  const std::vector<int> order = AxisOrder(w.node);
  return w.ToTheirs(w.out.Node("Transpose", {w.ToOurs(w.inputs[0], w.in())})
                        .Ints("perm", {order.begin(), order.end()})
                        .output(),
                    w.result());
}

std::string WriteResize(const Writing& w) {
  const auto alignment = static_cast<Alignment>(w.node.attributes.Int("alignment"));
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

using OpWriter = std::function<std::string(const Writing&)>;

OpWriter As(const std::string& op) {
  return [op](const Writing& w) { return w.out.Node(op, w.inputs).output(); };
}

OpWriter AlongChannels(const std::string& op) {
  return [op](const Writing& w) { return w.out.Node(op, w.inputs).Int("axis", 1).output(); };
}

OpWriter With(std::string (*write)(const Writing&, const std::string&), const std::string& op) {
  return [=](const Writing& w) { return write(w, op); };
}

}  // namespace

std::string WriteOp(OnnxWriter& out, const Graph& model, const Node& node, Names inputs) {
  using W = const Writing&;
  static const std::map<std::string, OpWriter> kWriters = {
      {"add", With(WriteBinary, "Add")},
      {"affine",
       [](W w) { return WritePerChannel(w, "Add", WritePerChannel(w, "Mul", w.inputs[0], 1), 2); }},
      {"avg_pool", With(WriteWindowed, "AveragePool")},
      {"batch_norm",
       [](W w) {
         return w.out.Node("BatchNormalization", w.inputs)
             .Float("epsilon", w.node.attributes.Float("epsilon"))
             .output();
       }},
      {"bias", [](W w) { return WritePerChannel(w, "Add", w.inputs[0], 1); }},
      {"clamp", WriteClamp},
      {"concat", AlongChannels("Concat")},
      {"conv", With(WriteWindowed, "Conv")},
      {"conv_transpose", WriteConvTranspose},
      {"dense", [](W w) { return w.out.Node("Gemm", w.inputs).Int("transB", 1).output(); }},
      {"dropout", [](W w) { return w.inputs[0]; }},
      {"flatten", WriteReshape},
      {"global_avg_pool", With(WriteGlobalPool, "GlobalAveragePool")},
      {"global_max_pool", With(WriteGlobalPool, "GlobalMaxPool")},
      {"hard_swish", As("HardSwish")},
      {"l2_normalize", AlongChannels("LpNormalization")},
      {"leaky_relu",
       [](W w) {
         return w.out.Node("LeakyRelu", w.inputs)
             .Float("alpha", w.node.attributes.Float("slope"))
             .output();
       }},
      {"max_pool", With(WriteWindowed, "MaxPool")},
      {"mean", WriteMean},
      {"mul", With(WriteBinary, "Mul")},
      {"pad",
       [](W w) {
         return w.out
             .Node("Pad", {w.inputs[0], w.out.Ints("pads", {0, 0, w.Pads()[0], w.Pads()[1], 0, 0,
                                                            w.Pads()[2], w.Pads()[3]})})
             .output();
       }},
      {"prelu", [](W w) { return WritePerChannel(w, "PRelu", w.inputs[0], 1); }},
      {"reshape", WriteReshape},
      {"resize_bilinear", WriteResize},
      {"resize_nearest", WriteResize},
      {"sigmoid", As("Sigmoid")},
      {"softmax", AlongChannels("Softmax")},
      {"tanh", As("Tanh")},
      {"transpose", WriteTranspose}};
  out.SetLayer(node.layer);
  return kWriters.at(node.op)({out, model, node, std::move(inputs)});
}

std::string WriteFloatOp(OnnxWriter& out, const Graph& model, const TensorMap& tensors,
                         const Node& node, absl::FunctionRef<std::string(ValueId)> read) {
  Names inputs;
  for (const ValueId id : node.inputs) {
    const Value& value = model.value(id);
    if (!value.fixed()) {
      inputs.push_back(read(id));
    } else if (value.type.dtype == DType::kFloat32) {
      const Tensor& tensor = value.persistent() ? tensors.at(value.name) : value.data;
      inputs.push_back(
          out.Initializer(value.persistent() ? value.name : node.layer + "/constant",
                          tensor.shape().size() == 4 ? Transposed(tensor, {0, 3, 1, 2}) : tensor));
    }
  }
  return WriteOp(out, model, node, std::move(inputs));
}

}  // namespace octavo
