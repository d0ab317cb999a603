#include "quant/lowering.h"

#include <algorithm>

#include "absl/functional/function_ref.h"
#include "graph/passes/lower.h"
#include "kernels/portable/quantization.h"
#include "quant/algorithms/observers.h"
#include "quant/channel_factors.h"

namespace octavo {
namespace {

// Its first two results are the quantized weights and their scales.
Values QuantizeWeights(StepGraph& step, const QuantizedModel& model, const FusedLayer& layer,
                       ValueId weights, ValueId bias, ValueId input_qparams,
                       ValueId rounding_offsets) {
  std::vector<TensorType> outputs = {step.type(weights).As(DType::kInt8), step.type(bias)};
  if (layer.weight_bits < 8)
    outputs.push_back(Floats(step.shape(weights)[0] * portable::kScaleTrials));
  const bool per_tensor = model.target().symmetric && layer.first().op == "conv_transpose";
  Values inputs = {weights, bias, input_qparams};
  if (rounding_offsets != kNone) inputs.push_back(rounding_offsets);
  WeightQuantizationAttrs attrs = {layer.weight_bits, per_tensor};
  if (layer.storage == DType::kInt16) attrs.bias_bits += 8;
  return step.EmitAll("quantize_weights", inputs, outputs, attrs);
}

// What the kernel `requantize` gives, apart from the mask for its gradient.
struct Requantized {
  ValueId quantized, min_max;
};

// Parameters named `id` are values of the model, and the others are values of the step. Those are
// divided by equalization's factors, except what Real gives.
class QuantizedLowering {
 public:
  QuantizedLowering(const QuantizedModel& model, StepGraph& step, QuantizedUse use)
      : model_(model),
        target_(model.target()),
        g_(step),
        use_(use),
        map_(model.graph(), step),
        observers_(step) {}

  LoweredModel RunModel(const Values& inputs, MoveRangeAttrs range_motion) && {
    AddLayers({model_.layers(), model_.graph().inputs()}, inputs);
    for (const ValueId id : model_.graph().outputs()) {
      const bool is_converted = model_.SpecOf(id) != nullptr && !model_.IsMadeInFloat(id) &&
                                model_.SpecOf(id)->storage != model_.PortStorage(id);
      lowered_.outputs.push_back(is_converted ? Dequantize(Quantized(id, model_.PortStorage(id)))
                                              : Real(id));
    }
    observers_.MoveRanges(range_motion);
    return std::move(lowered_);
  }

  LoweredModel RunBlock(const Block& block, const Values& inputs) && {
    AddLayers(block, inputs);
    for (const ValueId id : block.outputs) lowered_.outputs.push_back(Real(id));
    return std::move(lowered_);
  }

 private:
  bool has_gradients() const { return use_ != QuantizedUse::kInference; }
  bool has_dropout() const { return has_gradients() && use_ != QuantizedUse::kLearningRounding; }

  void AddLayers(const Block& block, const Values& inputs) {
    samples_ = g_.shape(inputs[0])[0];
    for (size_t i = 0; i < inputs.size(); ++i) {
      const ValueId id = block.inputs[i];
      g_.SetLayer(model_.graph().LayerOf(id));
      SetReal(id, DivideByFactors(model_, g_, id, inputs[i]));
    }
    for (const FusedLayer& layer : block.layers) {
      g_.SetLayer(layer.name());
      Add(layer);
    }
  }

  void Add(const FusedLayer& layer) {
    const ValueId id = layer.output();
    if (layer.form == FusedLayer::kFloat ||
        (layer.form == FusedLayer::kDequantized && model_.SpecOf(id) == nullptr))
      return SetReal(id, InFloat(layer));
    if (layer.form == FusedLayer::kDequantized || layer.rule() == QuantRule::kStored)
      return QuantizeReal(id, InFloat(layer));
    switch (layer.rule()) {
      case QuantRule::kSameQParams:
        return SetQuantized(id, Moved(layer));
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
    const DType storage = model_.SpecOf(id)->storage;
    const ValueId qparams = QParamsOf(id, storage),
                  quantized = g_.Emit(
                      storage == DType::kInt16 ? "quantize:int16" : target_.quantize_kernel(),
                      {x, qparams}, g_.type(x).As(storage));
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

  // A value in the model's own units. If it was made as float32, it is not rounded.
  ValueId Real(ValueId id) {
    return MultiplyByFactors(model_, g_, id, reals_.contains(id) ? reals_[id] : Dequantized(id));
  }

  // What a value's quantized form stands for, or the value itself if it has none.
  ValueId Dequantized(ValueId id) {
    if (model_.SpecOf(id) != nullptr) return Dequantize(map_[id]);
    return map_[id] == kNone ? reals_.at(id) : map_[id];
  }

  ValueId Dequantize(ValueId x) {
    if (!dequantized_.contains(x))
      dequantized_[x] =
          g_.Emit("dequantize", {x, g_.value(x).qparams}, g_.type(x).As(DType::kFloat32));
    return dequantized_[x];
  }

  // A value in that width, or as it is if it is no quantized activation.
  ValueId Quantized(ValueId id, DType storage) {
    if (model_.SpecOf(id) == nullptr || model_.SpecOf(id)->storage == storage) return map_[id];
    if (!lowered_.converted.contains(id))
      lowered_.converted[id] = Rescaled(map_[id], QParamsOf(id, storage), storage);
    return lowered_.converted[id];
  }

  // The layer's first op, on inputs of the layer's width.
  Node FirstOp(const FusedLayer& layer) {
    Node node = layer.first();
    for (ValueId& id : node.inputs) id = Quantized(id, layer.storage);
    return node;
  }

  // An affine op cannot pass factors on, so it works in the model's own units.
  ValueId InFloat(const FusedLayer& layer) {
    const bool is_affine = layer.rule() == QuantRule::kAffine;
    const auto read = [&](ValueId id) {
      if (layer.form == FusedLayer::kFloat) return Real(id);
      return is_affine ? MultiplyByFactors(model_, g_, id, Dequantized(id)) : Dequantized(id);
    };
    Lowering to = {.graph = g_, .dropout = has_dropout(), .samples = samples_};
    ValueId y = kNone;
    for (Node node : layer.ops) {
      for (size_t i = 0; i < node.inputs.size(); ++i)
        node.inputs[i] = i == 0 && y != kNone ? y : read(node.inputs[i]);
      y = Lower(to, node);
    }
    return is_affine ? DivideByFactors(model_, g_, layer.output(), y) : y;
  }

  // The scale and zero point that a value's range gives in that width.
  ValueId QParamsOf(ValueId id, DType storage) {
    const QuantSpec& spec = *model_.SpecOf(id);
    if (spec.range.empty()) return Prescribed(spec.fixed, storage);
    const auto [entry, is_new] = qparams_.try_emplace({spec.range, storage});

    if (is_new)
      entry->second =
          g_.Emit(storage == DType::kInt16 ? "int16_qparams"
                                           : model_.ranges().at(spec.range).qparams_kernel(),
                  {RangeState(g_, spec.range)}, Floats(2));
    return entry->second;
  }

  ValueId Prescribed(QuantParams of_8_bits, DType storage) {
    const QuantParams qparams = storage == DType::kInt16 ? kInt16UnitQParams : of_8_bits;
    return g_.Constant(Tensor(Floats(2), &qparams));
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

  // XNNPACK leaves 16 bits to LiteRT.
  Lowering InIntegers(DType storage) {
    const bool is_left = target_.is_xnnpack() && storage != DType::kUint8;
    return {.graph = g_,
            .dropout = has_dropout(),
            .arithmetic = is_left ? Arithmetic::kLiteRt : target_.arithmetic};
  }

  ValueId Moved(const FusedLayer& layer) {
    Node node = FirstOp(layer);
    // The inputs' scales differ only where dropout has raised some. The largest holds all values.
    const auto gain = [&](ValueId x) { return DropoutGain(g_.value(x).qparams); };
    const ValueId qparams = g_.value(std::ranges::max(node.inputs, {}, gain)).qparams;
    for (ValueId& x : node.inputs) {
      if (g_.value(x).qparams != qparams) x = Rescaled(x, qparams, layer.storage);
    }
    const auto first_new = static_cast<ValueId>(g_.values().size());
    Lowering to = InIntegers(layer.storage);
    const ValueId y = Lower(to, node);
    for (ValueId made = first_new; made < std::ssize(g_.values()); ++made) {
      if (g_.type(made).dtype == g_.type(y).dtype && g_.value(made).qparams == kNone)
        g_.SetQParams(made, qparams);
    }
    return y;
  }

  ValueId Mapped(const FusedLayer& layer) {
    const OpDef& op = DefOf(layer.first());
    const ValueId id = layer.output(), qparams = op.fixed_qparams
                                                     ? Prescribed(*op.fixed_qparams, layer.storage)
                                                     : QParamsOf(id, layer.storage);
    Lowering to = InIntegers(layer.storage);
    auto [y, weights, scale] = op.integer(to, FirstOp(layer), qparams);
    g_.SetQParams(y, qparams);
    if (weights != kNone) lowered_.weights[id] = {weights, scale};
    if (has_gradients()) {
      const ValueId real = InFloat(layer);
      y = StraightThrough(real, y, op.fixed_qparams ? kNone : id);
      if (RangeIs(pb::Quantization::MOVING, id)) observers_.Watch(*model_.OwnRange(id), real);
    }
    if (!op.fixed_qparams || model_.OwnRange(id) == nullptr) return y;
    return Rescaled(y, QParamsOf(id, layer.storage), layer.storage);
  }

  // Lets the range of `id` follow its values. `real` emits those as they are before rounding.
  ValueId Observed(ValueId id, Requantized y, absl::FunctionRef<ValueId()> real) {
    if (RangeIs(pb::Quantization::MOVING, id))
      observers_.WatchMinMax(*model_.OwnRange(id), y.min_max);
    return RangeIs(pb::Quantization::LEARNED, id) ? StraightThrough(real(), y.quantized, id)
                                                  : y.quantized;
  }

  ValueId Accumulated(const FusedLayer& layer) {
    const Node first = FirstOp(layer);
    const ValueId qparams = QParamsOf(layer.output(), layer.storage);
    Lowering to = InIntegers(layer.storage);
    const Accumulators accumulators =
        layer.rule() == QuantRule::kClamp
            ? Centered(first.inputs[0], qparams, layer.storage)
            : DefOf(first).accumulators(to, first, OutputShape(g_, first), qparams);
    return Observed(layer.output(),
                    Requantize(accumulators, qparams, layer.storage, layer.activation()),
                    [&] { return InFloat(layer); });
  }

  ValueId Rescaled(ValueId x, ValueId qparams, DType storage) {
    return Requantize(Centered(x, qparams, storage), qparams, storage).quantized;
  }

  // The accumulators of a layer that only rescales its input.
  Accumulators Centered(ValueId x, ValueId output_qparams, DType storage) {
    const DType wider =
        std::max(g_.type(x).dtype, storage, [](DType a, DType b) { return SizeOf(a) < SizeOf(b); });
    const Lowering to = InIntegers(wider);
    const ValueId qparams = g_.value(x).qparams;
    return {g_.Emit("center", {x, qparams}, g_.type(x).As(DType::kInt32)),
            g_.Emit(to.NameOf("rescale_multipliers"), {qparams, output_qparams},
                    MultipliersFor(g_.shape(x)))};
  }

  // An affine op on its own is a depthwise 1x1 convolution.
  Node AsConvolution(Node node) {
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

  // The layer's folded, corrected and equalized weights and bias, quantized. It returns the offsets
  // that its accumulators need.
  ValueId AddWeights(const FusedLayer& layer, ValueId w, ValueId input_qparams) {
    const pb::QuantizationChoices& choices = model_.scheme().choices;
    const bool is_fitted = model_.WeightsOf(layer).has_value();
    ValueId bias = Fold(layer, w), rounding = kNone;
    if (is_fitted && choices.corrects_biases())
      bias = g_.Emit("add",
                     {bias, g_.Named(Role::kState, BiasCorrectionName(model_.StateNameOf(layer)),
                                     g_.type(bias))},
                     g_.type(bias));
    if (is_fitted && choices.learns_rounding())
      rounding = g_.Named(use_ == QuantizedUse::kLearningRounding ? Role::kParameter : Role::kState,
                          RoundingName(model_.StateNameOf(layer)), g_.type(w));
    w = EqualizeWeights(model_, g_, layer, w);
    bias = EqualizeBias(model_, g_, layer, bias);
    const Values weights = QuantizeWeights(g_, model_, layer, w, bias, input_qparams, rounding);
    const bool is_wide = layer.storage == DType::kInt16;
    const TensorType per_channel = g_.type(bias).As(is_wide ? DType::kInt64 : DType::kInt32);
    const Values biases =
        g_.EmitAll(is_wide ? "quantize_bias:int16" : "quantize_bias",
                   {bias, weights[0], weights[1], input_qparams}, {per_channel, per_channel});
    lowered_.weights[layer.output()] = {weights[0], weights[1], biases[1], w};
    return biases[0];
  }

  ValueId Products(const Node& conv, ValueId weights, const Shape& shape) {
    const ValueId x = conv.inputs[0];
    const auto of_bytes = [&](ValueId bytes, ValueId qparams) {
      return g_.Emit("conv_accumulators", {bytes, weights, qparams}, {DType::kInt32, shape},
                     conv.attributes);
    };
    if (g_.type(x).dtype == DType::kUint8) return of_bytes(x, g_.value(x).qparams);
    const TensorType half = g_.type(x).As(DType::kUint8);
    const Values bytes = g_.EmitAll("split_bytes", {x}, {half, half});
    return g_.Emit("join_accumulators",
                   {of_bytes(bytes[0], g_.Constant(FloatVector({1, kUnsignedOffset}))),
                    of_bytes(bytes[1], g_.Constant(FloatVector({1, 0})))},
                   {DType::kInt64, shape});
  }

  void Convolve(const FusedLayer& layer) {
    const Node first = FirstOp(layer), conv = AsConvolution(first);
    const Shape shape = OutputShape(g_, first);
    const ValueId id = layer.output(), input_qparams = g_.value(conv.inputs[0]).qparams;
    const bool is_rounded = model_.SpecOf(id) != nullptr;
    const ValueId qparams = is_rounded ? QParamsOf(id, layer.storage) : input_qparams;
    const ValueId offsets = AddWeights(layer, conv.inputs[1], input_qparams);
    const LoweredModel::Weights& weights = lowered_.weights[id];
    const bool in_float = layer.storage == DType::kUint8 && target_.scales_in_float();
    const Accumulators accumulators = {
        Products(conv, weights.quantized, shape),
        g_.Emit(in_float ? "float_multipliers" : "weighted_multipliers",
                {input_qparams, weights.scales, qparams}, MultipliersFor(shape)),
        in_float};
    const ValueId sums = lowered_.accumulated[id] = g_.Emit(
        "scale_accumulators", {accumulators.accumulators, offsets, accumulators.multipliers},
        {DType::kFloat32, shape});
    const auto real = [&] {
      return layer.has_activation() ? g_.Emit("clamp", {sums}, g_.type(sums), layer.activation())
                                    : sums;
    };
    if (!is_rounded) return SetReal(id, real());
    SetQuantized(
        id,
        Observed(id, Requantize(accumulators, qparams, layer.storage, layer.activation(), offsets),
                 real));
  }

  Requantized Requantize(Accumulators accumulators, ValueId qparams, DType storage,
                         const ClampAttrs& clamp = {}, ValueId offsets = kNone) {
    const char* kernel = accumulators.in_float ? "requantize:float" : "requantize";
    const TensorType type = g_.type(accumulators.accumulators);
    if (offsets == kNone) offsets = Filled(type.dtype, {type.columns()});
    const ValueId limits = g_.Emit("quantized_limits", {qparams}, {DType::kInt32, {4}},
                                   Attributes(clamp).With(WidthOf(storage)));
    const TensorType mask = {DType::kUint8, {CeilDivide(type.rows(), 8), type.columns()}};
    const Values outputs =
        g_.EmitAll(storage == DType::kInt16 ? "requantize:int16" : kernel,
                   {accumulators.accumulators, offsets, accumulators.multipliers, limits},
                   {type.As(storage), mask, Floats(2 * type.columns())}, clamp);
    g_.SetQParams(outputs[0], qparams);
    return {outputs[0], outputs[2]};
  }

  const QuantizedModel& model_;
  const Target& target_;
  StepGraph& g_;
  QuantizedUse use_;
  int64_t samples_ = 0;
  std::map<std::pair<std::string, DType>, ValueId> qparams_;  // By range and width.
  ValueMap map_;  // To quantized activations, and to fixed values.
  std::map<ValueId, ValueId> reals_, dequantized_;
  LoweredModel lowered_;
  Observers observers_;
};

}  // namespace

LoweredModel LowerQuantized(const QuantizedModel& model, StepGraph& step, const Values& inputs,
                            QuantizedUse use, MoveRangeAttrs range_motion) {
  return QuantizedLowering(model, step, use).RunModel(inputs, range_motion);
}

LoweredModel LowerQuantizedBlock(const QuantizedModel& model, const Block& block, StepGraph& step,
                                 const Values& inputs, QuantizedUse use) {
  return QuantizedLowering(model, step, use).RunBlock(block, inputs);
}

void FuseRequantization(StepGraph& step) {
  for (int index = 0; index < std::ssize(step.nodes()); ++index) {
    Node node = step.nodes()[index];
    if (node.op != "requantize" || step.value(node.inputs[0]).producer < 0) continue;
    const Node& source = step.producer(node.inputs[0]);
    if ((source.op != "center" && source.op != "add_accumulators") ||
        step.type(source.inputs[0]).dtype != DType::kUint8)
      continue;
    node.op = source.op + "+" + node.op;
    node.inputs.erase(node.inputs.begin());
    node.inputs.insert(node.inputs.begin(), source.inputs.begin(), source.inputs.end());
    step.Replace(index, std::move(node));
  }
}

}  // namespace octavo
