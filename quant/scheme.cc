#include "quant/scheme.h"

#include <algorithm>

#include "models/patterns.h"

namespace octavo {

pb::Quantization::Settings Scheme::EntriesFor(const std::vector<std::string>& layers) const {
  pb::Quantization::Settings settings;
  for (const pb::Quantization::Layers& entry : job.layers()) {
    if (std::ranges::none_of(layers,
                             [&](const std::string& layer) { return Covers(entry.key(), layer); }))
      continue;
    if (!entry.value().range().empty()) settings.clear_range();
    settings.MergeFrom(entry.value());
  }
  return settings;
}

pb::Quantization::Settings Scheme::SettingsFor(const std::vector<std::string>& layers) const {
  pb::Quantization::Settings settings;
  settings.set_weight_bits(job.weight_bits());
  settings.set_activation_bits(job.activation_bits());
  if (job.has_ranges()) settings.set_ranges(job.ranges());
  *settings.mutable_calibration() = job.calibration();
  settings.MergeFrom(EntriesFor(layers));
  return settings;
}

int Scheme::WeightBits(const std::string& layer) const {
  return IsChosen(choices.int4_layers(), layer) ? 4 : SettingsFor({layer}).weight_bits();
}

int Scheme::ActivationBits(const std::vector<std::string>& layers) const {
  return IsChosen(choices.int16_layers(), layers[0]) ? 16 : SettingsFor(layers).activation_bits();
}

absl::StatusOr<Scheme> SchemeOf(const pb::Manifest& manifest) {
  ASSIGN_OR_RETURN(const Target target, FindTarget(manifest.job().target()));
  return Scheme{target, manifest.job().quantization(), manifest.choices()};
}

}  // namespace octavo
