// Finds the layers in which quantization costs accuracy, and what to change.
#pragma once

#include <functional>
#include <map>
#include <optional>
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

// Flags that were tried together on the whole model.
struct Remedy {
  std::string name;
  std::vector<std::string> advice;
  TrialResult result;
};

// A layer of a large model that was not run on its own.
struct EstimatedLayer {
  std::string name, layer;
  double noise;  // As a share of the outputs' variance.
};

struct Diagnosis {
  static constexpr double kCloseDecibels = 25;  // Outputs so far above their noise are unharmed.

  TrialResult in_float, in_integers;
  // Worst first: by a clear loss in the metric, and then by the noise in the outputs.
  std::vector<LayerFinding> layers;
  std::vector<EstimatedLayer> other_layers;  // Worst first.
  // Those that have helped. Each has the flags of the one before, and the last is the advice.
  std::vector<Remedy> remedies;

  // Of the task's first metric, against the float model.
  double MetricChange(const TrialResult& trial) const {
    return trial.score.metrics(0).value() - in_float.score.metrics(0).value();
  }
};

// What the debugger needs of calibration.
struct Recalibration {
  // By the name of each place.
  std::function<absl::StatusOr<std::map<std::string, double>>()> predict_noise;
  // Calibrates the float weights under these arguments of --set, and runs the whole integer model.
  // The runner's model is the same again afterwards.
  std::function<absl::StatusOr<TrialResult>(const std::vector<std::string>& assignments)> try_flags;
};

absl::StatusOr<Diagnosis> Diagnose(const TrialRunner& runner, const Recalibration& recalibration);

}  // namespace octavo
