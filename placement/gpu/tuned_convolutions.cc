#include "placement/gpu/tuned_convolutions.h"

#include "kernels/signatures.h"
#include "kernels/tuned_shapes.h"

namespace octavo {
namespace {

bool HasTunedForm(const ConvShape& s) {
  // Aligning an input makes its pixels at most so much longer.
  const int64_t aligned =
      RoundUp(int64_t{s.inputs} * (s.inputs < kVectorBytes ? s.window.x.kernel : 1), kVectorBytes);
  const int64_t pixels = Max(s.window.input_pixels(), s.window.output_pixels());
  if (Max(pixels * Max(aligned, RoundUp(s.outputs, kVectorChannels)),
          aligned * s.window.taps() * (s.depthwise() ? 1 : RoundUp(s.outputs, kVectorChannels))) >
      kMostTunedElements)
    return false;
  return s.groups == 1 || (s.depthwise() && s.inputs % kVectorChannels == 0);
}

bool SplitsIntoPhases(const WindowAxis& axis) {
  return axis.stride <= kMostGradientStride && (axis.stride == 1 || axis.dilation == 1);
}

WindowAttrs WindowAttributes(const Window& w, int groups) {
  return {.kernel = {w.y.kernel, w.x.kernel},
          .stride = {w.y.stride, w.x.stride},
          .dilation = {w.y.dilation, w.x.dilation},
          .pads = {w.y.before, w.x.before, w.y.after, w.x.after},
          .groups = groups};
}

std::string TunedName(const ConvShape& shape, const char* pass) {
  return std::string(shape.depthwise() ? "tuned_depthwise_" : "tuned_conv_") + pass;
}

}  // namespace

ValueId AbsentInput(StepGraph& step, DType dtype) { return step.Constant(Tensor({dtype, {0}})); }
ValueId AbsentOutput(StepGraph& step, DType dtype) { return step.AddValue({.type = {dtype, {0}}}); }

void EmitGradient(StepGraph& step, const std::string& op, Values inputs, ValueId addend,
                  ValueId mask, ValueId dx, const Attributes& attributes) {
  const DType dtype = step.type(dx).dtype;
  const ValueId no_mask = AbsentInput(step, DType::kUint8);
  inputs.insert(inputs.end(), {addend != kNone ? addend : AbsentInput(step, dtype),
                               mask != kNone ? mask : no_mask, no_mask});
  step.EmitInto(op, std::move(inputs), {dx, AbsentOutput(step, dtype)}, attributes);
}

ValueId TunedConvolutions::EmitOnce(const std::string& op, const Values& inputs,
                                    const TensorType& output, const Attributes& attributes) {
  const auto [entry, is_new] =
      emitted_.try_emplace({inputs, ToString({op, {}, {output}, attributes})});
  if (is_new) entry->second = step_.Emit(op, inputs, output, attributes);
  return entry->second;
}

// A first layer has so few channels that filling each pixel up would waste most of the products.
// There, a pixel of the result holds a whole row of the window.
TunedConvolutions::AlignedInput TunedConvolutions::AlignInput(ValueId x, ValueId qparams,
                                                              const ConvShape& shape) {
  Window window = shape.window;
  if (shape.depthwise() || shape.inputs % kVectorBytes == 0) return {x, window};
  const WindowAxis plain = {window.x.in, window.x.in, 1, 1, 1, 0, 0};
  const bool takes_rows = shape.inputs < kVectorBytes && window.x.dilation == 1;
  const WindowAxis taken = takes_rows ? window.x : plain;
  if (takes_rows) window.x = {taken.out, taken.out, 1, 1, 1, 0, 0};
  const int channels = shape.inputs, span = taken.kernel * channels;
  const TensorType unfolded = {DType::kUint8,
                               {window.batch, window.y.in, taken.out, RoundUp(span, kVectorBytes)}};
  return {EmitOnce("tuned_unfold", {x, qparams}, unfolded,
                   UnfoldAttrs{.span = span,
                               .stride = taken.stride * channels,
                               .before = taken.before * channels,
                               .lines = window.batch * window.y.in}),
          window};
}

ValueId TunedConvolutions::AlignGradient(ValueId dy) {
  TensorType aligned = step_.type(dy);
  aligned.shape.back() = RoundUp(aligned.columns(), kVectorChannels);
  return aligned == step_.type(dy) ? dy : EmitOnce("pad_rows", {dy}, aligned);
}

bool TunedConvolutions::Accumulators(const Node& node) {
  const ConvShape shape = ConvShapeOf(ConvPass::kAccumulators, step_.SpecOf(node));
  const Node* quantizer = old_.Producer(node.inputs[1], "quantize_weights");
  if (!HasTunedForm(shape) || quantizer == nullptr) return false;
  const ValueId qparams = node.inputs[2];
  const auto [x, window] = AlignInput(node.inputs[0], qparams, shape);
  ValueId weights = node.inputs[1];
  if (shape.depthwise()) {
    weights = step_.Emit("transpose_filters", {weights, quantizer->outputs[1]},
                         {DType::kInt8, {1, window.taps(), shape.outputs}});
  } else if (x != node.inputs[0]) {
    weights = step_.Emit("pad_rows", {weights},
                         {DType::kInt8, {shape.outputs, window.taps(), step_.type(x).columns()}});
  }
  step_.EmitInto(TunedName(shape, "accumulators"), {x, weights, qparams}, node.outputs,
                 WindowAttributes(window, shape.groups));
  return true;
}

bool TunedConvolutions::InputGradient(const Node& node) {
  const ConvShape shape = ConvShapeOf(ConvPass::kInputGradient, step_.SpecOf(node));
  const Node* dequantizer = old_.Producer(node.inputs[1], "dequantize_weights");
  if (step_.type(node.inputs[0]).dtype != DType::kBFloat16 || dequantizer == nullptr ||
      !HasTunedForm(shape) || !SplitsIntoPhases(shape.window.y) ||
      !SplitsIntoPhases(shape.window.x))
    return false;
  const ValueId dy = AlignGradient(node.inputs[0]);
  const ValueId filters = step_.Emit(
      "transpose_filters", dequantizer->inputs,
      {DType::kBFloat16, {shape.group_inputs(), shape.window.taps(), step_.type(dy).columns()}});
  EmitGradient(step_, TunedName(shape, "input_gradient"), {dy, filters}, kNone, kNone,
               node.outputs[0], WindowAttributes(shape.window, shape.groups));
  return true;
}

bool TunedConvolutions::WeightGradient(const Node& node) {
  const ConvShape shape = ConvShapeOf(ConvPass::kWeightGradient, step_.SpecOf(node));
  const Node *dequantizer = old_.Producer(node.inputs[1], "dequantize"),
             *accumulate = old_.SoleReader(node.outputs[0], "accumulate");
  if (step_.type(node.inputs[0]).dtype != DType::kBFloat16 || dequantizer == nullptr ||
      step_.type(dequantizer->inputs[0]).dtype != DType::kUint8 || accumulate == nullptr ||
      !HasTunedForm(shape))
    return false;
  const ValueId qparams = dequantizer->inputs[1];
  const auto [x, window] = AlignInput(dequantizer->inputs[0], qparams, shape);
  Values inputs = {AlignGradient(node.inputs[0]), x, qparams};
  inputs.insert(inputs.end(), accumulate->inputs.begin() + 1, accumulate->inputs.end());
  step_.EmitInto(
      TunedName(shape, "weight_gradient"), inputs,
      {accumulate->outputs[0], AbsentOutput(step_, DType::kInt64), accumulate->outputs[1]},
      accumulate->attributes.With(WindowAttributes(window, shape.groups)));
  old_.Drop(*accumulate);
  return true;
}

}  // namespace octavo
