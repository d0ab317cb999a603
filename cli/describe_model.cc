#include "absl/strings/str_join.h"
#include "base/text.h"
#include "cli/command.h"
#include "models/model.h"
#include "quant/quantized_model.h"

namespace octavo {

Report DescribeModel(const Workload& workload) {
  const ModelGraph& model = workload.model;
  const std::vector<LayerSummary> layers = Layers(model, workload.Frozen());
  const LayerSummary total = Total(layers);
  Json json = {{"parameters", total.parameters},
               {"trainable_parameters", total.trainable_parameters},
               {"input", InputShape(model)}};
  std::vector<std::vector<std::string>> rows = {{"layer", "ops", "output", "parameters"},
                                                {"input", "", ToString(InputShape(model))}};
  for (const LayerSummary& layer : layers) {
    const bool in_float = workload.quantized_model.scheme().SettingsFor({layer.name}).float_();
    json["layers"].push_back({{"name", layer.name},
                              {"ops", layer.ops},
                              {"output", layer.output},
                              {"parameters", layer.parameters},
                              {"left_in_float", in_float}});
    rows.push_back({layer.name,
                    absl::StrJoin(layer.ops, ", ") + (in_float ? " (left in float)" : ""),
                    ToString(layer.output), WithCommas(layer.parameters)});
  }
  return {json, absl::StrFormat("%s\n%s, of which %s are trainable; %s a sample.\n", Table(rows),
                                Counted(total.parameters, "parameter"),
                                WithCommas(total.trainable_parameters),
                                Counted(total.multiply_adds, "multiply-add"))};
}

}  // namespace octavo
