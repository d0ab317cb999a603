#include "quant/targets/op_table.h"

#include <algorithm>

#include "kernels/portable/window.h"
#include "quant/quantized_model.h"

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

// Whether a value's range will begin at zero, so that padding with zeros never wins a maximum.
bool IsNeverNegative(const QuantizedModel& model, ValueId id) {
  const ModelGraph& graph = model.graph();
  const auto starts_at_zero = [&](ValueId value) {
    if (graph.value(value).producer < 0) return false;
    const Node& producer = graph.producer(value);
    return producer.attrs<ClampAttrs>().low >= 0 || DefOf(producer).gives_probabilities;
  };
  id = model.SourceOf(id);
  const std::string* range = model.OwnRange(id);
  return range == nullptr ? starts_at_zero(id)
                          : std::ranges::all_of(model.ranges().at(*range).values, starts_at_zero);
}

const char* EdgeTpuConvLimit(const QuantizedModel& model, const Node& node) {
  const auto window = node.attrs<WindowAttrs>();
  if (window.groups != 1 && window.groups != model.graph().type(node.inputs[0]).columns())
    return "a grouped convolution. Use groups: 1 or depthwise: true";
  return window.dilation[0] != window.dilation[1] ? "two dilations. Use the same on both axes"
                                                  : nullptr;
}

const char* EdgeTpuMaxPoolLimit(const QuantizedModel& model, const Node& node) {
  const Window window = WindowOf(model.graph().shape(node.inputs[0]), node.attrs<WindowAttrs>());
  if (!window.padded() || window.IsSafelySame() || IsNeverNegative(model, node.inputs[0]))
    return nullptr;
  return "a max_pool that pads values which may be negative. Use padding: same with a stride up "
         "to its size, or a relu before it";
}

const char* EdgeTpuMeanLimit(const QuantizedModel& model, const Node& node) {
  const auto [first, last] = node.attrs<MeanAttrs>().axes;
  if (model.graph().IsImage(node.inputs[0]) && first == 1 && last <= 2) return nullptr;
  return "a mean over other than the height, or height and width. Use avg_pool or a 1x1 conv";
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

const TargetOps& EdgeTpuOps() {
  static const TargetOps kOps = TableOf(
      {{"conv", {.limit = EdgeTpuConvLimit}},
       {"max_pool", {.limit = EdgeTpuMaxPoolLimit}},
       {"mean", {.limit = EdgeTpuMeanLimit}},
       {"softmax", {.limit = EdgeTpuSoftmaxLimit}},
       {"layer_norm", {OpSupport::kDecomposed}},
       {"leaky_relu", {OpSupport::kRefused, [](auto&, auto&) { return "leaky_relu. Use prelu"; }}},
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

bool RunsInInt16(const ModelGraph& model, const Node& node) {
  static const std::set<std::string> kOnlyInt8 = {"l2_normalize", "prelu", "resize_bilinear"};
  // A mean sums in int32.
  const bool may_overflow =
      (node.op == "mean" || node.op == "global_avg_pool") &&
      model.type(node.inputs[0]).elements() / model.type(node.outputs[0]).elements() > UINT16_MAX;
  return !kOnlyInt8.contains(node.op) && !may_overflow;
}

}  // namespace octavo
