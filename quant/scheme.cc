#include "quant/scheme.h"

#include <algorithm>

#include "models/patterns.h"

namespace octavo {

pb::Quantization::Settings Scheme::SettingsFor(const std::vector<std::string>& layers) const {
  pb::Quantization::Settings settings;
  settings.set_weight_bits(job.weight_bits());
  if (job.has_ranges()) settings.set_ranges(job.ranges());
  *settings.mutable_calibration() = job.calibration();
  for (const pb::Quantization::Layers& entry : job.layers()) {
    if (std::ranges::any_of(layers,
                            [&](const std::string& layer) { return Covers(entry.key(), layer); }))
      settings.MergeFrom(entry.value());
  }
  // A moving range would drift back to the min and max.
  if (!settings.has_ranges() && Clips(settings.calibration()))
    settings.set_ranges(pb::Quantization::FIXED);
  settings.set_ranges(settings.ranges());
  return settings;
}

}  // namespace octavo
