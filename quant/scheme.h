// How a job wants its model quantized, and what calibration has chosen for it.
#pragma once

#include <string>
#include <vector>

#include "proto/checkpoint.pb.h"
#include "proto/job.pb.h"
#include "quant/targets/target.h"

namespace octavo {

struct Scheme {
  Target target;
  pb::Quantization job;

  pb::QuantizationChoices choices;

  // For each key, the value of the last entry that covers one of `layers` and has it, or else the
  // model's.
  pb::Quantization::Settings SettingsFor(const std::vector<std::string>& layers) const;
  // These are the job's, unless calibration has chosen otherwise.
  int WeightBits(const std::string& layer) const;
  int ActivationBits(const std::vector<std::string>& layers) const;
  // Whether the job's entries for single layers say so, which no search then overrules.
  bool StatesWeightBits(const std::string& layer) const {
    return EntriesFor({layer}).has_weight_bits();
  }
  bool StatesActivationBits(const std::vector<std::string>& layers) const {
    return EntriesFor(layers).has_activation_bits();
  }
  pb::Quantization::Settings EntriesFor(const std::vector<std::string>& layers) const;
};

// An error's message begins with the job key.
absl::StatusOr<Scheme> SchemeOf(const pb::Manifest& manifest);

// Whether a list of the choices has that name.
inline bool IsChosen(const google::protobuf::RepeatedPtrField<std::string>& names,
                     const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

// Whether the range is narrower than the min and max that calibration sees.
inline bool Clips(const pb::Calibration& calibration) {
  return calibration.has_percentile() || calibration.has_mse();
}

}  // namespace octavo
