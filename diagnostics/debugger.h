// Finds the layers in which quantization costs accuracy, and what to change.
#pragma once

#include <string>
#include <vector>

#include "diagnostics/trials.h"

namespace octavo {

struct LayerFinding {
  std::string name, layer;
  TrialResult alone;  // With only this place quantized.
  // Only suspects have these. Each piece of advice is an argument of --set.
  std::string cause;
  std::vector<std::string> advice;
};

struct Diagnosis {
  static constexpr double kCloseDecibels = 25;  // Outputs so far above their noise are unharmed.

  TrialResult in_float, in_integers;
  // Worst first: by a clear loss in the metric, and then by the noise in the outputs.
  std::vector<LayerFinding> layers;

  // Of the task's first metric, against the float model.
  double MetricChange(const TrialResult& trial) const {
    return trial.score.metrics(0).value() - in_float.score.metrics(0).value();
  }
};

absl::StatusOr<Diagnosis> Diagnose(const TrialRunner& runner);

}  // namespace octavo
