#include "quant/widths.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace octavo {

// LiteRT unpacks weights for all its other convolutions.
bool CanPackWeights(const QuantizedModel& model, const FusedLayer& layer) {
  const Node& op = layer.first();
  const bool is_depthwise =
      layer.rule() == QuantRule::kAffine ||
      (op.op == "conv" && op.attrs<WindowAttrs>().groups > 1 &&
       op.attrs<WindowAttrs>().groups == model.graph().type(op.inputs[0]).columns());
  return model.target().packs_int4 && op.op != "conv_transpose" &&
         !(model.target().is_micro() && layer.storage == DType::kInt16) &&
         !(is_depthwise && layer.storage == DType::kInt16);
}

double MultiplyAddsOf(const ModelGraph& graph, const FusedLayer& layer) {
  const TensorType output = graph.type(layer.output());
  if (layer.rule() == QuantRule::kAffine) return static_cast<double>(output.elements());
  return static_cast<double>(MultiplyAddsOf(graph, layer.first()));
}

double AllMultiplyAdds(const QuantizedModel& model, std::optional<DType> storage) {
  double sum = 0;
  for (const FusedLayer& layer : model.layers())
    sum += !storage || layer.storage == storage ? MultiplyAddsOf(model.graph(), layer) : 0;
  return sum;
}

double Int16Share(const QuantizedModel& model) {
  return AllMultiplyAdds(model, DType::kInt16) / std::max(1.0, AllMultiplyAdds(model));
}

std::string WidthsText(const QuantizedModel& model) {
  const std::vector<FusedLayer>& layers = model.layers();
  const int fewest =
      layers.empty() ? 8 : std::ranges::min(layers, {}, &FusedLayer::weight_bits).weight_bits;
  return absl::StrCat(
      "int8", std::ranges::count(layers, DType::kInt16, &FusedLayer::storage) > 0 ? " + int16" : "",
      fewest < 8 ? absl::StrCat(" + int", fewest) : "");
}

}  // namespace octavo
