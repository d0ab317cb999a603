#include "quant/lowering.h"

#include <algorithm>

#include "absl/functional/function_ref.h"
#include "graph/passes/lower.h"
#include "kernels/portable/quantization.h"
#include "quant/algorithms/observers.h"

namespace octavo {
namespace {

// What the kernel `requantize` gives, apart from the mask for its gradient.
struct Requantized {
  ValueId quantized, min_max;
};

// Parameters named `id` are values of the model, and the others are values of the step.
class QuantizedLowering {
 public:
  QuantizedLowering(const QuantizedModel& model, StepGraph& step, QuantizedUse use)
      : model_(model),
        target_(model.target()),
        g_(step),
        use_(use),
        map_(model.graph(), step),
        observers_(step) {}

  LoweredModel Run(const Values& inputs) {
    const Values own_inputs = model_.graph().inputs();
    for (size_t i = 0; i < inputs.size(); ++i) {
      g_.SetLayer(model_.graph().LayerOf(own_inputs[i]));
      SetReal(own_inputs[i], inputs[i]);
    }
    for (const FusedLayer& layer : model_.layers()) {
      g_.SetLayer(layer.name());
      Add(layer);
    }
    for (ValueId id : model_.graph().outputs()) lowered_.outputs.push_back(Real(id));
    observers_.MoveRanges();
    return std::move(lowered_);
  }

 private:
  bool training() const { return use_ != QuantizedUse::kInference; }

  void Add(const FusedLayer& layer) {
    const ValueId id = layer.output();
    if (layer.form == FusedLayer::kFloat) return SetReal(id, InFloat(layer));
    if (layer.form == FusedLayer::kDequantized) return QuantizeReal(id, InFloat(layer));
    switch (layer.rule()) {
      case QuantRule::kSameQParams:
        return SetQuantized(id, Moved(layer.first()));
      case QuantRule::kMapped:
        return SetQuantized(id, Mapped(layer));
      case QuantRule::kWeighted:
      case QuantRule::kAffine:
        return Convolve(layer);
      default:
        return SetQuantized(id, Accumulated(layer));
    }
  }

  void SetQuantized(ValueId id, ValueId quantized) {
    map_.Set(id, lowered_.quantized[id] = quantized);
  }

  // Gives a value its float32 form, and its quantized form too if it has one.
  void SetReal(ValueId id, ValueId x) {
    reals_[id] = x;
    if (model_.SpecOf(id) != nullptr) QuantizeReal(id, x);
  }

  void QuantizeReal(ValueId id, ValueId x) {
    const ValueId qparams = QParamsOf(id),
                  quantized = g_.Emit(target_.quantize_kernel(), {x, qparams},
                                      g_.type(x).As(model_.SpecOf(id)->storage));
    g_.SetQParams(quantized, qparams);
    SetQuantized(
        id, RangeIs(pb::Quantization::LEARNED, id) ? StraightThrough(x, quantized, id) : quantized);
    if (RangeIs(pb::Quantization::MOVING, id)) observers_.Watch(*model_.OwnRange(id), x);
  }

  bool RangeIs(pb::Quantization::Ranges how, ValueId id) const {
    const std::string* range = model_.OwnRange(id);
    return use_ == QuantizedUse::kTraining && range != nullptr &&
           model_.ranges().at(*range).settings.ranges() == how;
  }

  // `quantized`, with the gradient of `real`, which it rounds. A learned range of `id` gets one
  // too.
  ValueId StraightThrough(ValueId real, ValueId quantized, ValueId id) {
    const ValueId qparams = g_.value(quantized).qparams;
    Values inputs = {real, qparams, quantized};
    if (RangeIs(pb::Quantization::LEARNED, id))
      inputs.push_back(ScaleChange(g_, *model_.OwnRange(id)));
    const ValueId tied = g_.Emit("straight_through", inputs, g_.type(quantized));
    g_.SetQParams(tied, qparams);
    return tied;
  }

  // A value as a float layer reads it. If it was made as float32, it is not rounded.
  ValueId Real(ValueId id) { return reals_.contains(id) ? reals_[id] : Dequantized(id); }

  // What a value's quantized form stands for, or the value itself if it has none.
  ValueId Dequantized(ValueId id) {
    const ValueId x = map_[id];
    if (model_.SpecOf(id) == nullptr) return x == kNone ? reals_.at(id) : x;
    if (!dequantized_.contains(id))
      dequantized_[id] =
          g_.Emit("dequantize", {x, g_.value(x).qparams}, g_.type(x).As(DType::kFloat32));
    return dequantized_[id];
  }

  ValueId InFloat(const FusedLayer& layer) {
    Lowering to = {.graph = g_, .dropout = training()};
    ValueId y = kNone;
    for (Node node : layer.ops) {
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        node.inputs[i] = i == 0 && y != kNone               ? y
                         : layer.form == FusedLayer::kFloat ? Real(node.inputs[i])
                                                            : Dequantized(node.inputs[i]);
      }
      y = Lower(to, node);
    }
    return y;
  }

  // The scale and zero point that a value's range gives.
  ValueId QParamsOf(ValueId id) {
    const std::string& range = model_.SpecOf(id)->range;
    if (!qparams_.contains(range))
      qparams_[range] = g_.Emit(target_.qparams_kernel(), {RangeState(g_, range)}, Floats(2));
    return qparams_[range];
  }

  ValueId Filled(DType dtype, Shape shape, float value = 0) {
    Tensor tensor({dtype, std::move(shape)});
    if (value != 0) std::ranges::fill(tensor.values<float>(), value);
    return g_.Constant(std::move(tensor));
  }

  // The factor by which dropout layers have multiplied a scale.
  double DropoutGain(ValueId qparams) const {
    if (g_.value(qparams).producer < 0 || g_.producer(qparams).op != "dropout_qparams") return 1;
    const Node& node = g_.producer(qparams);
    return DropoutGain(node.inputs[0]) / (1 - node.attrs<DropoutAttrs>().rate);
  }

  ValueId Moved(const Node& op) {
    Node node = map_.Translate(op);
    // The inputs' scales differ only where dropout has raised some. The largest holds all values.
    const auto gain = [&](ValueId x) { return DropoutGain(g_.value(x).qparams); };
    const ValueId qparams = g_.value(std::ranges::max(node.inputs, {}, gain)).qparams;
    for (ValueId& x : node.inputs) {
      if (g_.value(x).qparams != qparams) x = Requantize(Centered(x, qparams), qparams).quantized;
    }
    const auto first_new = static_cast<ValueId>(g_.values().size());
    Lowering to = {.graph = g_, .dropout = training()};
    const ValueId y = Lower(to, node);
    for (ValueId made = first_new; made < std::ssize(g_.values()); ++made) {
      if (g_.type(made).dtype == g_.type(y).dtype && g_.value(made).qparams == kNone)
        g_.SetQParams(made, qparams);
    }
    return y;
  }

  ValueId Mapped(const FusedLayer& layer) {
    const OpDef& op = DefOf(layer.first());
    const ValueId id = layer.output(),
                  qparams = op.fixed_qparams ? g_.Constant(Tensor(Floats(2), &*op.fixed_qparams))
                                             : QParamsOf(id);
    auto [y, weights, scale] = op.integer(g_, map_.Translate(layer.first()), qparams);
    g_.SetQParams(y, qparams);
    if (weights != kNone) lowered_.weights[id] = {weights, scale};
    if (training()) {
      const ValueId real = InFloat(layer);
      y = StraightThrough(real, y, op.fixed_qparams ? kNone : id);
      if (RangeIs(pb::Quantization::MOVING, id)) observers_.Watch(*model_.OwnRange(id), real);
    }
    if (!op.fixed_qparams || model_.OwnRange(id) == nullptr) return y;
    return Requantize(Centered(y, QParamsOf(id)), QParamsOf(id)).quantized;
  }

  // Lets the range of `id` follow its values. `real` emits those as they are before rounding.
  ValueId Observed(ValueId id, Requantized y, absl::FunctionRef<ValueId()> real) {
    if (RangeIs(pb::Quantization::MOVING, id))
      observers_.WatchMinMax(*model_.OwnRange(id), y.min_max);
    return RangeIs(pb::Quantization::LEARNED, id) ? StraightThrough(real(), y.quantized, id)
                                                  : y.quantized;
  }

  ValueId Accumulated(const FusedLayer& layer) {
    const Node first = map_.Translate(layer.first());
    const ValueId qparams = QParamsOf(layer.output());
    const Accumulators accumulators =
        layer.rule() == QuantRule::kClamp
            ? Centered(first.inputs[0], qparams, layer.activation())
            : DefOf(first).accumulators(g_, first, OutputShape(g_, first), qparams);
    return Observed(layer.output(), Requantize(accumulators, qparams, layer.activation()),
                    [&] { return InFloat(layer); });
  }

  // The accumulators of a layer that only rescales its input.
  Accumulators Centered(ValueId x, ValueId output_qparams, const ClampAttrs& clamp = {}) {
    const ValueId qparams = g_.value(x).qparams;
    return {g_.Emit("center", {x, qparams}, g_.type(x).As(DType::kInt32)),
            g_.Emit("rescale_multipliers", {qparams, output_qparams}, MultipliersFor(g_.shape(x)),
                    clamp)};
  }

  // An affine op on its own is a depthwise 1x1 convolution.
  Node AsConvolution(const Node& first) {
    Node node = map_.Translate(first);
    if (DefOf(node).as_conv != nullptr) return DefOf(node).as_conv(g_, node);
    if (DefOf(node).quant == QuantRule::kWeighted) return node;
    const int64_t channels = g_.type(node.inputs[0]).columns();
    node.inputs[1] = Filled(DType::kFloat32, {channels, 1, 1, 1}, 1);
    node.attributes = WindowAttrs{.kernel = {1, 1}, .groups = static_cast<int>(channels)};
    return node;
  }

  // Folds the layer's affine ops into `w`, and returns the bias that they leave.
  ValueId Fold(const FusedLayer& layer, ValueId& w) {
    ValueId bias = kNone;
    for (const Node& node : layer.ops) {
      if (DefOf(node).quant != QuantRule::kAffine) continue;
      const auto [factor, shift] = DefOf(node).affine(g_, map_.Translate(node));
      if (factor != kNone) w = g_.Emit("scale_filters", {w, factor}, g_.type(w));
      bias = bias == kNone     ? shift
             : factor == kNone ? g_.Emit("add", {bias, shift}, g_.type(shift))
                               : g_.Emit("affine", {bias, factor, shift}, g_.type(shift));
    }
    return bias == kNone ? Filled(DType::kFloat32, {g_.shape(w)[0]}) : bias;
  }

  void Convolve(const FusedLayer& layer) {
    const Shape shape = OutputShape(g_, map_.Translate(layer.first()));
    const Node conv = AsConvolution(layer.first());
    const ValueId id = layer.output(), x = conv.inputs[0], input_qparams = g_.value(x).qparams;
    const bool is_rounded = model_.SpecOf(id) != nullptr;
    const ValueId qparams = is_rounded ? QParamsOf(id) : input_qparams;
    ValueId w = conv.inputs[1];
    const ValueId bias = Fold(layer, w);
    const Values weights = QuantizeWeights(g_, model_, layer, w, bias, input_qparams);
    const TensorType per_channel = {DType::kInt32, {shape.back()}};
    const Values biases = g_.EmitAll("quantize_bias", {bias, weights[0], weights[1], input_qparams},
                                     {per_channel, per_channel});
    lowered_.weights[id] = {weights[0], weights[1], biases[1]};
    const Accumulators accumulators = {
        g_.Emit("conv_accumulators", {x, weights[0], input_qparams}, {DType::kInt32, shape},
                conv.attributes),
        g_.Emit(target_.multipliers_kernel(), {input_qparams, weights[1], qparams},
                MultipliersFor(shape))};
    const auto real = [&] {
      const ValueId y = g_.Emit("scale_accumulators",
                                {accumulators.accumulators, biases[0], accumulators.multipliers},
                                {DType::kFloat32, shape});
      return layer.has_activation() ? g_.Emit("clamp", {y}, g_.type(y), layer.activation()) : y;
    };
    if (!is_rounded) return SetReal(id, real());
    SetQuantized(id, Observed(id,
                              Requantize(accumulators, qparams, layer.activation(), biases[0],
                                         target_.requantize_kernel()),
                              real));
  }

  Requantized Requantize(Accumulators accumulators, ValueId qparams, const ClampAttrs& clamp = {},
                         ValueId offsets = kNone, const char* kernel = "requantize") {
    const TensorType type = g_.type(accumulators.accumulators);
    if (offsets == kNone) offsets = Filled(DType::kInt32, {type.columns()});
    const ValueId limits = g_.Emit("quantized_limits", {qparams}, {DType::kInt32, {4}}, clamp);
    const TensorType mask = {DType::kUint8, {CeilDivide(type.rows(), 8), type.columns()}};
    const Values outputs =
        g_.EmitAll(kernel, {accumulators.accumulators, offsets, accumulators.multipliers, limits},
                   {type.As(DType::kUint8), mask, Floats(2 * type.columns())}, clamp);
    g_.SetQParams(outputs[0], qparams);
    return {outputs[0], outputs[2]};
  }

  const QuantizedModel& model_;
  const Target& target_;
  StepGraph& g_;
  QuantizedUse use_;
  std::map<std::string, ValueId> qparams_;  // By range.
  ValueMap map_;                            // To quantized activations, and to fixed values.
  std::map<ValueId, ValueId> reals_, dequantized_;
  LoweredModel lowered_;
  Observers observers_;
};

}  // namespace

Values QuantizeWeights(StepGraph& step, const QuantizedModel& model, const FusedLayer& layer,
                       ValueId weights, ValueId bias, ValueId input_qparams) {
  std::vector<TensorType> outputs = {step.type(weights).As(DType::kInt8), step.type(bias)};
  if (layer.weight_bits < 8)
    outputs.push_back(Floats(step.shape(weights)[0] * portable::kScaleTrials));
  const bool per_tensor = model.target().symmetric && layer.first().op == "conv_transpose";
  return step.EmitAll("quantize_weights", {weights, bias, input_qparams}, outputs,
                      WeightQuantizationAttrs{layer.weight_bits, per_tensor});
}

LoweredModel LowerQuantized(const QuantizedModel& model, StepGraph& step, const Values& inputs,
                            QuantizedUse use) {
  return QuantizedLowering(model, step, use).Run(inputs);
}

void FuseRequantization(StepGraph& step) {
  for (int index = 0; index < std::ssize(step.nodes()); ++index) {
    Node node = step.nodes()[index];
    if (node.op != "requantize" || step.value(node.inputs[0]).producer < 0) continue;
    const Node& source = step.producer(node.inputs[0]);
    if (source.op != "center" && source.op != "add_accumulators") continue;
    node.op = source.op + "+" + node.op;
    node.inputs.erase(node.inputs.begin());
    node.inputs.insert(node.inputs.begin(), source.inputs.begin(), source.inputs.end());
    step.Replace(index, std::move(node));
  }
}

}  // namespace octavo
