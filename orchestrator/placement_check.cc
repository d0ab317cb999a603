#include "orchestrator/placement_check.h"

#include <algorithm>

#include "base/text.h"
#include "graph/lower.h"
#include "graph/model.h"
#include "graph/patterns.h"

namespace octavo {
namespace {

template <class Entries>
absl::Status CheckPatterns(const std::string& key, const Entries& entries,
                           const std::vector<std::string>& layers) {
  for (const auto& entry : entries) {
    if (std::ranges::any_of(layers,
                            [&](const std::string& layer) { return Covers(entry.key(), layer); }))
      continue;
    return BadInput("%s.%s matches no layer. %s", key, entry.key(),
                    Suggestion(entry.key(), layers));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckPlugins(const Workload& w) {
  return CheckCustomOps(w.model,
                        Listed({w.manifest().plugins().begin(), w.manifest().plugins().end()}));
}

absl::StatusOr<std::vector<LayerPlace>> CheckPlaces(const Workload& w, const PlacementRules& rules,
                                                    std::vector<std::string>& warnings) {
  RETURN_IF_ERROR(CheckPlugins(w));
  std::vector<std::string> layers;
  for (const LayerSummary& layer : Layers(w.model)) layers.push_back(layer.name);
  RETURN_IF_ERROR(CheckPatterns("quantization.layers", w.spec().quantization().layers(), layers));
  std::vector<LayerPlace> places =
      ExplainPlaces(TrainingStep(w.Recipe(false), DType::kFloat32), rules);
  layers.insert(layers.end(), {kModelInput, "loss"});
  RETURN_IF_ERROR(CheckPatterns("placement.pin", rules.job.pin(), layers));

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
