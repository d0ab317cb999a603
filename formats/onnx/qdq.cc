#include <algorithm>

#include "formats/onnx/export.h"
#include "formats/onnx/export_ops.h"
#include "graph/passes/lower.h"
#include "quant/units.h"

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

// A value's codes, and what they stand for, are written only once a reader needs them.
class QdqWriter {
 public:
  QdqWriter(const Graph& model, const TensorMap& tensors, const IntegerModel& integer,
            const Target& target, int64_t batch)
      : model_(model),
        tensors_(tensors),
        integer_(integer),
        target_(target),
        out_(batch),
        // ONNX Runtime leaves an int8 tensor with two readers in float.
        code_type_(target.symmetric ? DType::kInt8 : DType::kUint8) {}

  absl::StatusOr<Exported> Run(DType io) && {
    Input(integer_.real_input ? DType::kFloat32 : io);
    for (const Unit& unit : Units(model_)) {
      if (!IsLeftInFloat(*unit[0]) && DefOf(*unit[0]).quant == QuantRule::kWeighted) {
        Weighted(unit);
      } else {
        InFloat(unit);
      }
    }
    for (const ValueId output : model_.outputs())
      Output(output, integer_.form.codes.contains(output) ? io : DType::kFloat32);
    return std::move(out_).Finish();
  }

 private:
  Grid GridOf(ValueId id) const { return integer_.GridOf(integer_.form.codes.at(id)); }

  Port PortOf(const std::string& name, ValueId id, DType dtype) const {
    Port port = {name, {dtype, SampleShape(model_.shape(id))}};
    if (dtype == DType::kFloat32) return port;
    port.scale = GridOf(id).scale;
    port.zero_point = static_cast<int>(GridOf(id).zero) - (dtype == DType::kInt8 ? kCodeOffset : 0);
    return port;
  }

  // `op` is QuantizeLinear or DequantizeLinear, on the grid of `id`.
  std::string Convert(const char* op, const std::string& x, ValueId id, DType dtype) {
    const Port port = PortOf("", id, dtype);
    const auto zero = static_cast<uint8_t>(port.zero_point);
    out_.SetLayer(model_.value(id).producer < 0 ? kModelInput : model_.producer(id).layer);
    return out_
        .Node(op,
              {x, out_.Scalar("scale", port.scale), out_.Constant("zero", {{dtype, {}}, &zero})})
        .output();
  }

  std::string Codes(ValueId id) {
    if (!codes_.contains(id)) codes_[id] = Convert("QuantizeLinear", reals_.at(id), id, code_type_);
    return codes_[id];
  }

  std::string Decoded(ValueId id) {
    if (!integer_.form.codes.contains(id)) return reals_.at(id);
    if (!decoded_.contains(id))
      decoded_[id] = Convert("DequantizeLinear", Codes(id), id, code_type_);
    return decoded_[id];
  }

  // A value as a float layer reads it.
  std::string Real(ValueId id) {
    return model_.value(id).producer < 0 || IsLeftInFloat(model_.producer(id)) ? reals_.at(id)
                                                                               : Decoded(id);
  }

  void Input(DType dtype) {
    const ValueId id = model_.Find(kModelInput);
    const std::string name = out_.AddInput(PortOf(kModelInput, id, dtype));
    (dtype == code_type_ ? codes_ : reals_)[id] =
        dtype == code_type_ || dtype == DType::kFloat32
            ? name
            : Convert("DequantizeLinear", name, id, dtype);
  }

  void Output(ValueId id, DType dtype) {
    const std::string name = dtype == code_type_ ? Codes(id)
                             : dtype == DType::kFloat32
                                 ? Decoded(id)
                                 : Convert("QuantizeLinear", Decoded(id), id, dtype);
    out_.AddOutput(name, PortOf("output", id, dtype));
  }

  void InFloat(const Unit& unit) {
    for (const Node* node : unit) {
      const ValueId x = node->inputs[0], y = node->outputs[0];
      reals_[y] = WriteFloatOp(out_, model_, tensors_, *node, [&](ValueId id) {
        return IsLeftInFloat(*node) ? Real(id) : Decoded(id);
      });
      // ONNX Runtime would quantize a float layer that stands right between two roundings.
      if (DefOf(*node).quant == QuantRule::kWeighted && !target_.symmetric)
        reals_[y] = out_.Node("Sum", {reals_[y]}).output();
      if (node->op == "dropout" && !IsLeftInFloat(*node))
        std::tie(codes_[y], decoded_[y]) = std::pair(Codes(x), Decoded(x));
    }
  }

  // With one scale, or one for each index along `axis`.
  std::string Dequantized(const std::string& part, const Tensor& codes, const Tensor& scales,
                          int axis) {
    return out_
        .Node("DequantizeLinear",
              {out_.Constant(part, codes), out_.Constant(part + "_scale", scales),
               out_.Constant(part + "_zero", Tensor(scales.type().As(codes.type().dtype)))})
        .Int("axis", axis)
        .output();
  }

  std::string Weights(const Node& node, const IntegerForm::Filters& filters) {
    const Tensor &codes = integer_.constants[filters.codes],
                 &scales = integer_.constants[filters.scales];
    if (node.op != "conv_transpose")
      return Dequantized("weight", node.op == "conv" ? Transposed(codes, {0, 3, 1, 2}) : codes,
                         scales, 0);
    return Dequantized("weight", TransposedConvWeights(codes),
                       target_.symmetric ? Tensor({DType::kFloat32, {}}, scales.data()) : scales,
                       1);
  }

  std::string Bias(const Node& node, const IntegerForm::Filters& filters) {
    const Tensor& codes = integer_.constants[filters.bias_codes];
    Tensor units = integer_.constants[filters.scales];
    for (float& unit : units.values<float>()) unit *= GridOf(node.inputs[0]).scale;
    if (!target_.symmetric) return Dequantized("bias", codes, units, 0);
    std::ranges::transform(codes.values<int32_t>(), units.values<float>(),
                           units.values<float>().begin(),
                           [](int32_t code, float unit) { return Widen(code) * unit; });
    return out_.Constant("bias", units);
  }

  void Weighted(const Unit& unit) {
    const Node &first = *unit[0], &last = *unit.back();
    const ValueId y = last.outputs[0];
    const IntegerForm::Filters& filters = integer_.form.filters.at(y);
    const std::string x = Decoded(first.inputs[0]);
    out_.SetLayer(first.layer);
    reals_[y] = WriteOp(out_, model_, first, {x, Weights(first, filters), Bias(first, filters)});
    if (DefOf(last).quant != QuantRule::kClamp) return;
    // ONNX Runtime fuses a layer only with a QuantizeLinear right behind it, whose ends most often
    // clamp already.
    if (!target_.symmetric) {
      const auto end = [&](const char* bound, float otherwise) {
        return Quantize(last.attributes.Float(bound, otherwise), GridOf(y));
      };
      if (end("low", -kInfinity) == 0 && end("high", kInfinity) == kMaxCode) return;
      reals_[y] = Convert("DequantizeLinear", Convert("QuantizeLinear", reals_[y], y, code_type_),
                          y, code_type_);
    }
    reals_[y] = WriteOp(out_, model_, last, {reals_[y]});
  }

  const Graph& model_;
  const TensorMap& tensors_;
  const IntegerModel& integer_;
  const Target& target_;
  OnnxWriter out_;
  DType code_type_;
  std::map<ValueId, std::string> reals_, codes_, decoded_;  // The first are not yet rounded.
};

}  // namespace

absl::StatusOr<Exported> ExportQdq(const Graph& model, const TensorMap& tensors,
                                   const IntegerModel& integer, const Target& target, DType io,
                                   int64_t batch) {
  return QdqWriter(model, tensors, integer, target, batch).Run(io);
}

}  // namespace octavo
