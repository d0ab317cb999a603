#include <algorithm>

#include "formats/onnx/export.h"
#include "formats/onnx/export_ops.h"
#include "formats/onnx/preprocessing.h"
#include "models/regions.h"

namespace octavo {
namespace {

// From the filters of the plain convolution that it equals.
Tensor TransposedConvWeights(const Tensor& turned) {
  Tensor weights = Transposed(turned, {3, 0, 1, 2});
  const int64_t taps = turned.shape()[1] * turned.shape()[2];
  for (int64_t first = 0; first < weights.type().elements(); first += taps)
    std::reverse(weights.data() + first, weights.data() + first + taps);
  return weights;
}

// A value's quantized and dequantized forms are written only once a reader needs them.
class QdqWriter {
 public:
  QdqWriter(const FrozenModel& frozen, const PortOptions& options)
      : frozen_(frozen),
        model_(frozen.model),
        graph_(model_.graph()),
        target_(model_.target()),
        options_(options),
        out_(options.batch),
        // ONNX Runtime leaves an int8 tensor with two readers in float.
        storage_(target_.symmetric ? DType::kInt8 : DType::kUint8) {}

  absl::StatusOr<Exported> Run() && {
    for (const ValueId id : graph_.inputs())
      Input(id, model_.IsReadInFloat(id) ? DType::kFloat32 : options_.io);
    for (const FusedLayer& layer : model_.layers()) {
      if (layer.form == FusedLayer::kInteger && layer.rule() == QuantRule::kWeighted) {
        Weighted(layer);
      } else if (layer.form != FusedLayer::kFloat && layer.first().op == "embedding") {
        Embedding(layer);
      } else {
        InFloat(layer);
      }
    }
    for (const ValueId id : AnswersOf(graph_))
      Output(id, model_.SpecOf(id) != nullptr && !options_.units ? options_.io : DType::kFloat32);
    return std::move(out_).Finish();
  }

 private:
  QuantParams QParamsOf(ValueId id) const { return frozen_.QParamsOf(id); }

  Port PortOf(const std::string& name, ValueId id, DType dtype) const {
    Port port = {name, graph_.type(id).As(dtype)};
    if (dtype == DType::kFloat32) return port;
    port.scale = QParamsOf(id).scale;
    port.zero_point =
        static_cast<int>(QParamsOf(id).zero) - (dtype == DType::kInt8 ? kUnsignedOffset : 0);
    return port;
  }

  // `op` is QuantizeLinear or DequantizeLinear, with the scale and zero point of `id`.
  std::string Convert(const char* op, const std::string& x, ValueId id, DType dtype) {
    const Port port = PortOf("", id, dtype);
    const auto zero = static_cast<uint8_t>(port.zero_point);
    out_.SetLayer(graph_.LayerOf(id));
    return out_
        .Node(op,
              {x, out_.Scalar("scale", port.scale), out_.Constant("zero", {{dtype, {}}, &zero})})
        .output();
  }

  std::string Quantized(ValueId id) {
    if (!quantized_.contains(id))
      quantized_[id] = Convert("QuantizeLinear", reals_.at(id), id, storage_);
    return quantized_[id];
  }

  std::string Dequantized(ValueId id) {
    if (model_.SpecOf(id) == nullptr) return reals_.at(id);
    if (!dequantized_.contains(id))
      dequantized_[id] = Convert("DequantizeLinear", Quantized(id), id, storage_);
    return dequantized_[id];
  }

  // `x`, rounded to the scale and zero point of `id`.
  std::string Rounded(const std::string& x, ValueId id) {
    return Convert("DequantizeLinear", Convert("QuantizeLinear", x, id, storage_), id, storage_);
  }

  // A value as a float layer reads it.
  std::string Real(ValueId id) {
    return graph_.value(id).producer < 0 || model_.IsMadeInFloat(id) ? reals_.at(id)
                                                                     : Dequantized(id);
  }

  void Input(ValueId id, DType dtype) {
    if (graph_.HoldsIndices(id)) {
      reals_[id] = out_.AddInput({graph_.value(id).name, graph_.type(id)}, graph_.layout(id));
      return;
    }
    if (options_.normalization) {
      reals_[id] = AddRawInput(out_, graph_, *options_.normalization, options_.raw, id);
      return;
    }
    const std::string name =
        out_.AddInput(PortOf(graph_.value(id).name, id, dtype), graph_.layout(id));
    (dtype == storage_ ? quantized_ : reals_)[id] =
        dtype == storage_ || dtype == DType::kFloat32
            ? name
            : Convert("DequantizeLinear", name, id, dtype);
  }

  void Output(ValueId id, DType dtype) {
    if (dtype == DType::kFloat32)
      return AddFloatOutput(out_, graph_, options_, id, Dequantized(id));
    const std::string name =
        dtype == storage_ ? Quantized(id) : Convert("QuantizeLinear", Dequantized(id), id, dtype);
    out_.AddOutput(name, PortOf(graph_.NameOfOutput(id), id, dtype), graph_.layout(id));
  }

  // `x` times the factors of `id`, or divided by them, if it has any.
  std::string WithFactors(const std::string& x, ValueId id, bool divides) {
    const std::string* name = model_.FactorsOf(id);
    if (name == nullptr) return x;
    const std::span<const float> own = frozen_.tensors.at(*name).values<float>();
    const int64_t channels = graph_.type(id).columns();
    Tensor factors({DType::kFloat32, graph_.IsImage(id) ? Shape{channels, 1, 1} : Shape{channels}});
    for (int64_t c = 0; c < channels; ++c)
      factors.values<float>()[c] = divides ? 1 / own[c % own.size()] : own[c % own.size()];
    return out_.Node("Mul", {x, out_.Constant("factors", factors)}).output();
  }

  // An affine op cannot pass factors on, so it works in the model's own units.
  void InFloat(const FusedLayer& layer) {
    const bool is_float = layer.form == FusedLayer::kFloat,
               is_affine = layer.rule() == QuantRule::kAffine;
    const auto read = [&](ValueId id) {
      if (is_float) return Real(id);
      return is_affine ? WithFactors(Dequantized(id), id, /*divides=*/false) : Dequantized(id);
    };
    for (const Node& node : layer.ops) {
      const ValueId x = node.inputs[0], y = node.outputs[0];
      reals_[y] = WriteFloatOp(out_, graph_, frozen_.tensors, node, read);
      if (is_affine) reals_[y] = WithFactors(reals_[y], y, /*divides=*/true);
      // ONNX Runtime would quantize a float layer that stands right between two roundings.
      if (DefOf(node).quant == QuantRule::kWeighted && !target_.symmetric)
        reals_[y] = out_.Node("Sum", {reals_[y]}).output();
      if (node.op == "dropout" && !is_float)
        std::tie(quantized_[y], dequantized_[y]) = std::pair(Quantized(x), Dequantized(x));
    }
  }

  // The file holds its table quantized.
  void Embedding(const FusedLayer& layer) {
    const Node& node = layer.first();
    const ValueId y = layer.output();
    const Tensor& reals = frozen_.TensorOf(node.inputs[1]);
    Tensor table(reals.type().As(storage_));
    const int offset = storage_ == DType::kInt8 ? kUnsignedOffset : 0;
    std::ranges::transform(
        reals.values<float>(), table.values<uint8_t>().begin(),
        [&, qparams = QParamsOf(y)](float real) {
          return static_cast<uint8_t>(QuantizeTiesToEven(real, qparams) - offset);
        });
    out_.SetLayer(node.layer);
    const std::string entries =
        Convert("DequantizeLinear", out_.Constant("weight", table), y, storage_);
    reals_[y] = WriteOp(out_, graph_, node, {reals_.at(node.inputs[0]), entries});
  }

  // With one scale, or one for each index along `axis`.
  std::string DequantizedConstant(const std::string& part, const Tensor& values,
                                  const Tensor& scales, int axis) {
    return out_
        .Node("DequantizeLinear",
              {out_.Constant(part, values), out_.Constant(part + "_scale", scales),
               out_.Constant(part + "_zero", Tensor(scales.type().As(values.type().dtype)))})
        .Int("axis", axis)
        .output();
  }

  std::string Weights(const Node& node, const QuantizedWeights& weights) {
    if (node.op != "conv_transpose")
      return DequantizedConstant("weight",
                                 ToChannelsFirst(weights.values, graph_.layout(node.inputs[1])),
                                 weights.scales, 0);
    return DequantizedConstant(
        "weight", TransposedConvWeights(weights.values),
        target_.symmetric ? Tensor({DType::kFloat32, {}}, weights.scales.data()) : weights.scales,
        1);
  }

  std::string Bias(const Node& node, const QuantizedWeights& weights) {
    Tensor scales = weights.scales;
    for (float& scale : scales.values<float>()) scale *= QParamsOf(node.inputs[0]).scale;
    if (!target_.symmetric) return DequantizedConstant("bias", weights.bias, scales, 0);
    std::ranges::transform(weights.bias.values<int32_t>(), scales.values<float>(),
                           scales.values<float>().begin(),
                           [](int32_t value, float scale) { return Widen(value) * scale; });
    return out_.Constant("bias", scales);
  }

  // Runtimes fuse a bias only into Gemm, which takes a matrix. So the input's rows become one, and
  // the output is reshaped after it is rounded.
  std::string DenseOnRows(const FusedLayer& layer, const std::string& x) {
    const Node& dense = layer.first();
    const QuantizedWeights& weights = frozen_.weights.at(layer.output());
    const auto reshaped = [&](const std::string& name, const Shape& shape) {
      return out_.Node("Reshape", {name, out_.Ints("shape", shape)}).output();
    };
    const std::string rows =
        Rounded(reshaped(x, {-1, graph_.type(dense.inputs[0]).columns()}), dense.inputs[0]);
    out_.SetLayer(layer.name());
    const std::string product =
        out_.Node("Gemm", {rows, Weights(dense, weights), Bias(dense, weights)})
            .Int("transB", 1)
            .output();
    return reshaped(Rounded(product, layer.output()),
                    Batched(-1, SampleShape(graph_.shape(layer.output()))));
  }

  void Weighted(const FusedLayer& layer) {
    Node first = layer.first();
    // Quantized weights always have their filters first.
    if (first.op == "dense") first.attributes = {};
    const ValueId y = layer.output();
    const QuantizedWeights& weights = frozen_.weights.at(y);
    const std::string x = Dequantized(first.inputs[0]);
    out_.SetLayer(first.layer);
    reals_[y] =
        first.op == "dense" && graph_.shape(y).size() > 2
            ? DenseOnRows(layer, x)
            : WriteOp(out_, graph_, first, {x, Weights(first, weights), Bias(first, weights)});
    if (!layer.has_activation()) return;
    // ONNX Runtime fuses a layer only with a QuantizeLinear right behind it. Most often that
    // saturates where the activation would clamp.
    if (!target_.symmetric) {
      if (Quantize(layer.activation().low, QParamsOf(y)) == 0 &&
          Quantize(layer.activation().high, QParamsOf(y)) == kQuantMax)
        return;
      reals_[y] = Rounded(reals_[y], y);
    }
    reals_[y] = WriteOp(out_, graph_, layer.ops.back(), {reals_[y]});
  }

  const FrozenModel& frozen_;
  const QuantizedModel& model_;
  const ModelGraph& graph_;
  const Target& target_;
  const PortOptions& options_;
  OnnxWriter out_;
  DType storage_;
  std::map<ValueId, std::string> reals_;  // Before they are rounded.
  std::map<ValueId, std::string> quantized_, dequantized_;
};

}  // namespace

absl::StatusOr<Exported> ExportQdq(const FrozenModel& frozen, const PortOptions& options) {
  return QdqWriter(frozen, options).Run();
}

}  // namespace octavo
