#include "placement/cpu_fusions.h"

#include <optional>

#include "graph/passes/rewriting.h"
#include "kernels/portable/convolution.h"

namespace octavo {
namespace {

void FuseConvAndRequantize(StepGraph& step) {
  Rewriting old(step);
  old.Run([&](const Node& node) {
    if (node.op != "requantize" && node.op != "requantize:float") return false;
    const Node* conv = old.Producer(node.inputs[0], "conv_accumulators");
    if (conv == nullptr || old.Readers(node.inputs[0]).size() > 1) return false;
    const ConvShape shape = ConvShapeOf(ConvPass::kAccumulators, step.SpecOf(*conv));
    if (shape.groups > 1 && !shape.depthwise()) return false;
    Values inputs = conv->inputs;
    inputs.insert(inputs.end(), node.inputs.begin() + 1, node.inputs.end());
    step.EmitInto("conv+requantize", inputs, node.outputs,
                  node.attributes.With(conv->attrs<WindowAttrs>())
                      .With(RoundingAttrs{node.op == "requantize:float"}));
    return true;
  });
}

// The nodes of an integer convolution's backward pass. A first layer has no `of_input`.
struct BackwardNodes {
  // Nothing unless `masking` begins such a pass, whose weights learn.
  static std::optional<BackwardNodes> From(const Rewriting& old, const Node& masking) {
    if (masking.op != "requantize_gradient") return std::nullopt;
    BackwardNodes found;
    for (const Node* reader : old.Readers(masking.outputs[0])) {
      const Node*& place = reader->op == "conv_weight_gradient" ? found.of_weights : found.of_input;
      if (place != nullptr || !reader->op.starts_with("conv_")) return std::nullopt;
      place = reader;
    }
    if (found.of_weights == nullptr) return std::nullopt;
    found.accumulate = old.SoleReader(found.of_weights->outputs[0], "accumulate");
    const Node* requantize = old.Producer(masking.inputs[1], "conv+requantize");
    if (found.accumulate == nullptr || requantize == nullptr) return std::nullopt;
    const Values& in = requantize->inputs;
    found.layer = {in[0], in[2], in[1], old.Producer(in[1], "quantize_weights")->outputs[1]};
    return found;
  }

  const Node *of_weights = nullptr, *of_input = nullptr, *accumulate = nullptr;
  Values layer;  // Its input, the input's qparams, its weights and their scales.
};

// `takes` says which convolutions `kernel` is for, by their shape and the type of their gradients.
void FuseBackward(StepGraph& step, const char* kernel, bool (*takes)(const ConvShape&, DType)) {
  Rewriting old(step);
  old.Run([&](const Node& node) {
    const std::optional<BackwardNodes> all = BackwardNodes::From(old, node);
    const DType dtype = step.type(node.inputs[0]).dtype;
    if (!all ||
        !takes(ConvShapeOf(ConvPass::kWeightGradient, step.SpecOf(*all->of_weights)), dtype))
      return false;
    Values inputs = node.inputs;
    inputs.insert(inputs.end(), all->layer.begin(), all->layer.end());
    inputs.push_back(step.Context());
    inputs.insert(inputs.end(), all->accumulate->inputs.begin() + 1, all->accumulate->inputs.end());
    const ValueId dx = all->of_input != nullptr ? all->of_input->outputs[0]
                                                : step.AddValue({.type = {dtype, {0}}});
    step.EmitInto(kernel, inputs,
                  {all->accumulate->outputs[0], dx, node.outputs[1], all->accumulate->outputs[1]},
                  all->accumulate->attributes.With(all->of_weights->attrs<WindowAttrs>()));
    for (const Node* part : {all->of_weights, all->of_input, all->accumulate}) {
      if (part != nullptr) old.Drop(*part);
    }
    return true;
  });
}

void FuseInt8Backward(StepGraph& step) {
  if (!step.allows_int8_gradients()) return;
  FuseBackward(step, "int8_backward",
               [](const ConvShape& shape, DType) { return shape.groups == 1; });
}

void FuseDepthwiseBackward(StepGraph& step) {
  FuseBackward(step, "depthwise_backward", [](const ConvShape& shape, DType dtype) {
    return shape.depthwise() && dtype == DType::kBFloat16;
  });
}

}  // namespace

std::vector<StepPass> CpuFusions(bool has_bf16) {
  std::vector<StepPass> passes = {{"fuse convolutions and requantization", FuseConvAndRequantize},
                                  {"fuse the backward pass in int8", FuseInt8Backward}};
  if (has_bf16) passes.push_back({"fuse the depthwise backward pass", FuseDepthwiseBackward});
  return passes;
}

}  // namespace octavo
