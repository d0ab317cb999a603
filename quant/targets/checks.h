// What a target takes, as far as that is known before training. Messages begin with a job key.
#pragma once

#include <string>
#include <vector>

#include "quant/quantized_model.h"

namespace octavo {

// Refuses a model with an op that has no integer form, or whose accumulators could overflow.
absl::Status CheckQuantizable(const QuantizedModel& model);

// Refuses a model, or `export` keys, that the target cannot take.
absl::Status CheckTargetRules(const QuantizedModel& model, const pb::Export& settings);

// Of the export's inputs and outputs, except those of float layers.
DType IoType(const pb::Export& settings, const Target& target);

// What a user should know of the model on its target.
std::vector<std::string> TargetNotes(const QuantizedModel& model, const pb::Export& settings);

}  // namespace octavo
