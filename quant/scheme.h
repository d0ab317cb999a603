// How a job wants its model quantized.
#pragma once

#include <string>
#include <vector>

#include "proto/job.pb.h"
#include "quant/targets/target.h"

namespace octavo {

struct Scheme {
  Target target;
  pb::Quantization job;

  // For each key, the value of the last entry that covers one of `layers` and has it, or else the
  // model's. `ranges` is always set.
  pb::Quantization::Settings SettingsFor(const std::vector<std::string>& layers) const;
};

// Whether the range is narrower than the min and max that calibration sees.
inline bool Clips(const pb::Calibration& calibration) {
  return calibration.has_percentile() || calibration.has_mse();
}

}  // namespace octavo
