#pragma once

#include "orchestrator/train.h"

namespace octavo {

struct QuantizeRequest {
  Path model;  // An ONNX file, a checkpoint, a run folder or hf:NAME.
  Path data, file;
  Path run;                       // Empty for the default.
  std::string target, normalize;  // Likewise.
  int64_t tuning_steps = 0;
  JobChanges changes;
  bool overwrite = false;
  int threads = 0;
  StopRules stop;
  StepListener on_step;
};

// Makes a job of the request, runs it, and exports its model to `file` too. All ranks call this.
absl::StatusOr<TrainResult> Quantize(const QuantizeRequest& request, Communicator& communicator);

}  // namespace octavo
