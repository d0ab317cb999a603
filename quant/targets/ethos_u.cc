#include "quant/targets/ethos_u.h"

#include <algorithm>

#include "quant/quantized_model.h"
#include "quant/targets/rewrites.h"

namespace octavo {
namespace {

bool RunsOnEthos(const ModelGraph& model, const FusedLayer& layer) {
  const Node& node = layer.first();
  const auto window = node.attrs<WindowAttrs>();
  if (layer.form == FusedLayer::kFloat || layer.weight_bits <= 4 || NeedsGather(node)) return false;
  if (node.op == "matmul") return layer.storage == DType::kUint8;
  if (node.op == "conv_transpose")
    return window.stride[0] == window.stride[1] && window.stride[0] <= 2;
  const bool is_depthwise =
      window.groups > 1 && window.groups == model.type(node.inputs[0]).columns();
  if (is_depthwise && std::ranges::max(window.stride) > 3) return false;
  return node.op != "l2_normalize" && node.op != "standardize";
}

}  // namespace

bool EthosResizes(const ModelGraph& model, const Node& resize) {
  const Shape in = model.shape(resize.inputs[0]), out = model.shape(resize.outputs[0]);
  const Alignment alignment = resize.attrs<ResizeAttrs>().alignment;
  const int64_t less = alignment == Alignment::kCorners ? 1 : 0,
                most = resize.op == "resize_bilinear" && alignment == Alignment::kEdges ? 2 : 8;
  for (int64_t factor = 2; factor <= most; factor *= 2) {
    if (out[1] - less == (in[1] - less) * factor && out[2] - less == (in[2] - less) * factor)
      return true;
  }
  return in == out || in[1] * in[2] == 1;
}

std::vector<std::string> LayersOffEthos(const QuantizedModel& model) {
  std::vector<std::string> names;
  for (const FusedLayer& layer : model.layers()) {
    if (!RunsOnEthos(model.graph(), layer) && std::ranges::count(names, layer.name()) == 0)
      names.push_back(layer.name());
  }
  return names;
}

}  // namespace octavo
