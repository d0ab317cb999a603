#include "quant/targets/op_table.h"

#include <algorithm>

#include "kernels/portable/window.h"
#include "quant/quantized_model.h"
#include "quant/targets/ethos_u.h"
#include "quant/targets/rewrites.h"
#include "quant/targets/target.h"

namespace octavo {
namespace {

// The ops that all targets have, with a target's own rows, which come first.
TargetOps TableOf(TargetOps own) {
  for (const char* op : {"add",
                         "affine",
                         "avg_pool",
                         "batch_norm",
                         "bias",
                         "clamp",
                         "concat",
                         "constant",
                         "conv",
                         "conv_transpose",
                         "dense",
                         "dropout",
                         "flatten",
                         "global_avg_pool",
                         "global_max_pool",
                         "hard_swish",
                         "l2_normalize",
                         "layer_norm",
                         "leaky_relu",
                         "max_pool",
                         "mean",
                         "mul",
                         "pad",
                         "prelu",
                         "reshape",
                         "resize_bilinear",
                         "resize_nearest",
                         "sigmoid",
                         "slice",
                         "softmax",
                         "standardize",
                         "tanh",
                         "transpose"})
    own.emplace(op, OpSupport());
  return own;
}

// With the ops that the Edge TPU lacks.
TargetOps FullTableOf(TargetOps own) {
  for (const char* op : {"abs", "cos", "elu", "embedding", "erf", "exp", "gather", "gelu",
                         "gelu_tanh", "log", "matmul", "mish", "nonzero", "pow", "sin", "softplus"})
    own.emplace(op, OpSupport());
  return TableOf(std::move(own));
}

const char* EdgeTpuGatherLimit(const QuantizedModel& /*model*/, const Node& node) {
  return NeedsGather(node) ? "a gather of over 32 separate parts. Use a convolution with a stride"
                           : nullptr;
}

// Its float form has LiteRT's POW or SIGN.
const char* MicroFloatLimit(const QuantizedModel& model, const Node& node) {
  return model.IsMadeInFloat(node.outputs[0])
             ? "a function that it has only in int8. Take it out of quantization.layers"
             : nullptr;
}

const char* EdgeTpuSoftmaxLimit(const QuantizedModel& model, const Node& node) {
  return model.graph().type(node.inputs[0]).rows() > 1
             ? "a softmax over an image. Apply it on the host"
             : nullptr;
}

}  // namespace

const TargetOps& LiteRtOps() {
  static const TargetOps kOps = FullTableOf(
      {{"layer_norm", {OpSupport::kDecomposed}}, {"standardize", {OpSupport::kDecomposed}}});
  return kOps;
}

// It has no integer hard swish, and LiteRT's own is slow.
const TargetOps& XnnpackOps() {
  static const TargetOps kOps = FullTableOf({{"layer_norm", {OpSupport::kDecomposed}},
                                             {"standardize", {OpSupport::kDecomposed}},
                                             {"hard_swish", {OpSupport::kDecomposed}}});
  return kOps;
}

const TargetOps& MicroOps() {
  static const TargetOps kOps =
      FullTableOf({{"layer_norm", {OpSupport::kDecomposed}},
                   {"standardize", {OpSupport::kDecomposed}},
                   {"resize_bilinear", {.kind = OpSupport::kDecomposed, .keeps = EthosResizes}},
                   {"resize_nearest", {.kind = OpSupport::kDecomposed, .keeps = EthosResizes}},
                   {"erf", {.limit = MicroFloatLimit}},
                   {"nonzero", {.limit = MicroFloatLimit}},
                   {"pow", {.limit = MicroFloatLimit}},
                   {"gelu", {OpSupport::kApproximated}},
                   {"gelu_tanh", {OpSupport::kApproximated}}});
  return kOps;
}

const TargetOps& EdgeTpuOps() {
  static const TargetOps kOps = TableOf({{"gather", {.limit = EdgeTpuGatherLimit}},
                                         {"softmax", {.limit = EdgeTpuSoftmaxLimit}},
                                         {"layer_norm", {OpSupport::kDecomposed}},
                                         {"leaky_relu", {OpSupport::kDecomposed}},
                                         {"standardize", {OpSupport::kDecomposed}},
                                         {"hard_swish", {OpSupport::kDecomposed}}});
  return kOps;
}

const TargetOps& OnnxOps() {
  static const TargetOps kOps = FullTableOf({});
  return kOps;
}

bool IsCoarseInInt8(const ModelGraph& model, const Node& node) {
  return node.op == "layer_norm" || node.op == "standardize" ||
         (node.op == "softmax" &&
          model.type(node.inputs[0]).columns() > DefOf(node).most_integer_channels);
}

DType StorageOn(const Target& target, const ModelGraph& model, const Node& node, DType asked) {
  // LiteRT's fast int8 softmax rounds in one way on x86-64, and in another on Arm.
  if (target.is_xnnpack() && node.op == "softmax") return DType::kInt16;
  static const std::set<std::string> kOnlyInt8 = {"l2_normalize", "prelu", "resize_bilinear"};
  // A mean sums in int32.
  const bool may_overflow =
      (node.op == "mean" || node.op == "global_avg_pool") &&
      model.type(node.inputs[0]).elements() / model.type(node.outputs[0]).elements() > UINT16_MAX;
  const bool has_only_int8 =
      kOnlyInt8.contains(node.op) || (target.is_micro() && NeedsGather(node));
  return has_only_int8 || may_overflow ? DType::kUint8 : asked;
}

}  // namespace octavo
