// The tensors that calibration adds to a model. The master weights keep their names and meaning.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "graph/ir/step_graph.h"

namespace octavo {

inline constexpr std::string_view kRangeSuffix = ".range", kFactorsPrefix = "equalization/",
                                  kBiasCorrectionPrefix = "bias_correction/",
                                  kRoundingPrefix = "rounding/";

inline bool IsRangeName(const std::string& tensor) {
  return tensor.ends_with(kRangeSuffix) && !IsRunState(tensor);
}

// A factor for each channel, named after the first layer whose output has them.
inline std::string FactorsName(const std::string& layer) {
  return std::string(kFactorsPrefix) + layer;
}

// These take a layer's QuantizedModel::StateNameOf. The first is added to its folded bias, and the
// second to each weight's steps before they are rounded.
inline std::string BiasCorrectionName(const std::string& weights) {
  return std::string(kBiasCorrectionPrefix) + weights;
}
inline std::string RoundingName(const std::string& weights) {
  return std::string(kRoundingPrefix) + weights;
}

inline bool IsQuantizationState(const std::string& tensor) {
  return IsRangeName(tensor) || tensor.starts_with(kFactorsPrefix) ||
         tensor.starts_with(kBiasCorrectionPrefix) || tensor.starts_with(kRoundingPrefix);
}

// The range of that name, in a step.
inline ValueId RangeState(StepGraph& step, const std::string& name) {
  return step.Named(Role::kState, name, Floats(2));
}

// What a range holds.
struct Interval {
  float low, high;
};

inline Interval Hull(Interval a, Interval b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

}  // namespace octavo
