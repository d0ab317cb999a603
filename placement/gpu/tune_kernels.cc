#include <algorithm>

#include "kernels/tuned_shapes.h"
#include "placement/gpu/fusions.h"
#include "placement/gpu/tuned_convolutions.h"

namespace octavo {
namespace {

class KernelTuner {
 public:
  explicit KernelTuner(StepGraph& step) : step_(step), old_(step), convolutions_(step, old_) {}

  void Run() {
    old_.Run([&](const Node& node) {
      return node.phase == Phase::kMicroBatch && !step_.value(node.outputs[0]).on_host &&
             Replace(node);
    });
  }

 private:
  // Where a tuned kernel puts the observed range of its values, in place of a `min_max` and a
  // `stash`.
  struct SpanOperands {
    ValueId context, observed;
  };

  bool Replace(const Node& node) {
    const std::string& op = node.op;
    if (op == "conv_accumulators") return convolutions_.Accumulators(node);
    if (op == "conv_input_gradient") return convolutions_.InputGradient(node);
    if (op == "conv_weight_gradient") return convolutions_.WeightGradient(node);
    if (op == "quantize" || op == "quantize:onnx") return QuantizePixels(node);
    if (op == "requantize" || op == "requantize:float") return Requantize(node, "tuned_requantize");
    if (op == "center+requantize") return Requantize(node, "tuned_center_requantize");
    if (op == "add_accumulators+requantize") return Requantize(node, "tuned_add_requantize");
    if (op == "requantize_gradient") return RequantizeGradient(node);
    if (op == "batch_matmul" || op == "batch_matmul_accumulators") return BatchMatmul(node);
    if (op == "max_pool") return MaxPool(node);
    if (op == "max_pool_gradient") return MaxPoolGradient(node);
    return op == "add" && Add(node);
  }

  bool IsWholeVectors(ValueId id) const {
    const TensorType type = step_.type(id);
    return type.columns() % kVectorChannels == 0 && type.elements() <= kMostTunedElements;
  }

  // Whether only gradient kernels named `op` read a value. A reader on the host would be a copy.
  bool OnlyReadBy(ValueId id, std::string_view op) const {
    return std::ranges::all_of(old_.Readers(id), [&](const Node* node) { return node->op == op; });
  }

  // The `stash` of the observed range of `min_max`, if nothing else reads either.
  const Node* StashOfSpan(ValueId min_max) const {
    const Node* overall = old_.SoleReader(min_max, "min_max");
    return overall == nullptr ? nullptr : old_.SoleReader(overall->outputs[0], "stash");
  }

  SpanOperands TakeOver(const Node* stash) {
    if (stash == nullptr)
      return {AbsentInput(step_, DType::kInt64), AbsentOutput(step_, DType::kFloat32)};
    old_.Drop(*stash);
    return {stash->inputs[1], stash->outputs[0]};
  }

  static Attributes WithRounding(const Node& node) {
    return node.attributes.With(
        RoundingAttrs{node.op == "quantize:onnx" || node.op == "requantize:float"});
  }

  bool QuantizePixels(const Node& node) {
    const ValueId x = node.inputs[0];
    const Node* normalize = old_.Producer(x, "normalize");
    const int64_t count = step_.type(x).elements();
    if (normalize == nullptr || count % kVectorBytes != 0 || count > kMostTunedElements)
      return false;
    const Node* stash = nullptr;
    for (const Node* reader : old_.Readers(x)) {
      if (reader->op == "column_min_max") stash = StashOfSpan(reader->outputs[0]);
    }
    const auto [context, observed] = TakeOver(stash);
    Values inputs = normalize->inputs;
    inputs.insert(inputs.end(), {node.inputs[1], context});
    step_.EmitInto("tuned_quantize_pixels", inputs, {node.outputs[0], observed},
                   WithRounding(node));
    return true;
  }

  bool Requantize(const Node& node, const char* kernel) {
    const ValueId y = node.outputs[0], mask = node.outputs[1], min_max = node.outputs[2];
    const Node* stash = StashOfSpan(min_max);
    if (!IsWholeVectors(y) || !OnlyReadBy(mask, "requantize_gradient") ||
        (stash == nullptr && !old_.Readers(min_max).empty()))
      return false;
    const int64_t mask_bytes = old_.Readers(mask).empty() ? 0 : step_.type(y).elements() / 8;
    step_.SetType(mask, {DType::kUint8, {mask_bytes}});
    in_tuned_layout_.insert(mask);
    const auto [context, observed] = TakeOver(stash);
    Values inputs = node.inputs;
    inputs.push_back(context);
    step_.EmitInto(kernel, inputs, {y, mask, observed}, WithRounding(node));
    return true;
  }

  bool RequantizeGradient(const Node& node) {
    const ValueId dy = node.inputs[0], mask = node.inputs[1];
    if (!in_tuned_layout_.contains(mask)) return false;
    EmitGradient(step_, "tuned_pass_gradient", {dy}, kNone, mask, node.outputs[0]);
    step_.EmitInto("column_sums", {node.outputs[0]}, {node.outputs[1]});
    return true;
  }

  bool Add(const Node& node) {
    if (!IsWholeVectors(node.outputs[0])) return false;
    EmitGradient(step_, "tuned_pass_gradient", {node.inputs[1]}, node.inputs[0], kNone,
                 node.outputs[0]);
    return true;
  }

  // Tensor cores would round float32 values.
  bool BatchMatmul(const Node& node) {
    if (step_.type(node.inputs[0]).dtype == DType::kFloat32) return false;
    step_.EmitInto("tuned_" + node.op, node.inputs, node.outputs, node.attributes);
    return true;
  }

  bool MaxPool(const Node& node) {
    const ValueId x = node.inputs[0], winners = node.outputs[1];
    const Window window = WindowOf(step_.shape(x), node.attrs<WindowAttrs>());
    const auto overlaps_once = [](const WindowAxis& a) { return a.kernel <= 2 * a.stride; };
    const auto takes_bf16 = [&](const Node* gradient) {
      return gradient->op == "max_pool_gradient" &&
             step_.type(gradient->inputs[0]).dtype == DType::kBFloat16 && overlaps_once(window.y) &&
             overlaps_once(window.x);
    };
    if (step_.type(x).dtype != DType::kUint8 || !IsWholeVectors(x) || window.taps() > UINT8_MAX ||
        !std::ranges::all_of(old_.Readers(winners), takes_bf16))
      return false;
    step_.SetType(winners, step_.type(winners).As(DType::kUint8));
    in_tuned_layout_.insert(winners);
    step_.EmitInto("tuned_max_pool", node.inputs, node.outputs, node.attributes);
    return true;
  }

  bool MaxPoolGradient(const Node& node) {
    if (!in_tuned_layout_.contains(node.inputs[1])) return false;
    EmitGradient(step_, "tuned_max_pool_gradient", node.inputs, kNone, kNone, node.outputs[0],
                 node.attributes);
    return true;
  }

  StepGraph& step_;
  Rewriting old_;
  TunedConvolutions convolutions_;
  std::set<ValueId> in_tuned_layout_;  // Masks and winners.
};

}  // namespace

void TuneKernels(StepGraph& step) { KernelTuner(step).Run(); }

}  // namespace octavo
