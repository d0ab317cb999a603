#include "absl/strings/str_join.h"
#include "base/text.h"
#include "cli/command.h"
#include "models/model.h"
#include "quant/widths.h"

namespace octavo {
namespace {

struct Widths {
  int activation_bits = 8, weight_bits = 8;
};

// By the names of the model's layers, each of which may be several fused ones, or a part of one.
std::map<std::string, Widths> WidthsOfLayers(const QuantizedModel& model) {
  std::map<std::string, Widths> widths;
  for (const FusedLayer& layer : model.layers()) {
    for (const std::string& name : layer.names()) {
      if (layer.storage == DType::kInt16) widths[name].activation_bits = 16;
    }
    if (model.WeightsOf(layer)) widths[layer.name()].weight_bits = layer.weight_bits;
  }
  return widths;
}

}  // namespace

Report DescribeModel(const Workload& workload) {
  const ModelGraph& model = workload.model;
  const std::vector<LayerSummary> layers = Layers(model, workload.Frozen());
  const LayerSummary total = Total(layers);
  Json json = {{"parameters", total.parameters},
               {"trainable_parameters", total.trainable_parameters},
               {"input", InputShape(model)}};
  std::vector<std::vector<std::string>> rows = {{"layer", "ops", "output", "parameters"}};
  for (const ModelInput& input : InputsOf(model)) {
    json["inputs"].push_back({{"name", input.name}, {"shape", input.sample}});
    rows.push_back({input.name, input.entries > 0 ? "indices" : "", ToString(input.sample)});
  }
  std::map<std::string, Widths> widths = WidthsOfLayers(workload.quantized_model);
  for (const LayerSummary& layer : layers) {
    const bool in_float = workload.quantized_model.scheme().SettingsFor({layer.name}).float_();
    const auto [activation_bits, weight_bits] = widths[layer.name];
    json["layers"].push_back({{"name", layer.name},
                              {"ops", layer.ops},
                              {"output", layer.output},
                              {"parameters", layer.parameters},
                              {"left_in_float", in_float},
                              {"activation_bits", in_float ? 32 : activation_bits},
                              {"weight_bits", in_float ? 32 : weight_bits}});
    std::string ops = absl::StrJoin(layer.ops, ", ");
    if (in_float) ops += " (left in float)";
    if (activation_bits != 8) absl::StrAppend(&ops, " (", activation_bits, "-bit)");
    if (weight_bits != 8) absl::StrAppend(&ops, " (", weight_bits, "-bit weights)");
    rows.push_back({layer.name, ops, ToString(layer.output), WithCommas(layer.parameters)});
  }
  json["int16_share"] = Int16Share(workload.quantized_model);
  return {json, absl::StrFormat("%s\n%s, of which %s are trainable; %s a sample.\n", Table(rows),
                                Counted(total.parameters, "parameter"),
                                WithCommas(total.trainable_parameters),
                                Counted(total.multiply_adds, "multiply-add"))};
}

}  // namespace octavo
