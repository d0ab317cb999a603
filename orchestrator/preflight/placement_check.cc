#include "orchestrator/preflight/placement_check.h"

#include <algorithm>

#include "base/text.h"
#include "graph/passes/lower.h"
#include "models/model.h"

namespace octavo {
namespace {

template <class Entries>
std::vector<std::string> PatternsOf(const Entries& entries) {
  std::vector<std::string> patterns;
  for (const auto& entry : entries) patterns.push_back(entry.key());
  return patterns;
}

}  // namespace

absl::StatusOr<std::vector<LayerPlace>> CheckPlaces(const Workload& w, const PlacementRules& rules,
                                                    std::vector<std::string>& warnings) {
  RETURN_IF_ERROR(CheckCustomOps(w.model, w.manifest()));

  std::vector<std::string> inputs;
  for (const ModelInput& input : InputsOf(w.model)) inputs.push_back(input.name);
  RETURN_IF_ERROR(CheckPatterns("quantization.layers", PatternsOf(w.spec().quantization().layers()),
                                w.model, inputs));
  std::vector<LayerPlace> places =
      ExplainPlaces(TrainingStep(w.Recipe(false), DType::kFloat32), rules);

  std::vector<std::string> own_layers = w.task->OwnLayers();
  // Some of those are only in the step that scores, or only there on the host.
  for (const LayerPlace& place : own_layers.empty()
                                     ? std::vector<LayerPlace>()
                                     : ExplainPlaces(InferenceStep(w.Recipe(false)), rules)) {
    const auto known = std::ranges::find(places, place.layer, &LayerPlace::layer);
    if (known == places.end()) {
      places.push_back(place);
    } else if (!place.on_gpu) {
      *known = place;
    }
  }
  own_layers.insert(own_layers.end(), {kModelInput, "loss"});
  RETURN_IF_ERROR(CheckPatterns("placement.pin", PatternsOf(rules.job.pin()), w.model, own_layers));

  std::map<std::string, std::vector<std::string>> unmet;  // By reason.
  for (const LayerPlace& place : places) {
    if (place.against_pin) unmet[place.reason].push_back(place.layer);
  }
  for (const auto& [reason, names] : unmet) {
    const std::string message =
        absl::StrFormat("placement.pin puts %s on the GPU, but %s.", Listed(names), reason);
    if (!rules.job.soft())
      return BadInput("%s Remove the pin, or set placement.soft to true.", message);
    warnings.push_back(message + " The CPU stands in.");
  }
  return places;
}

}  // namespace octavo
