// Runs a checkpoint's model on data. All ranks call these.
#pragma once

#include "orchestrator/job/load.h"
#include "proto/checkpoint.pb.h"
#include "worker/comm/communicator.h"

namespace octavo {

struct InferenceRequest {
  Path checkpoint;  // Or a run folder.
  JobChanges changes;
  Path input;   // Samples without labels. If empty, the validation data is scored.
  Path output;  // Gets the predictions, unless it is empty.
  int threads = 0;
  int top = 1;       // Classes for each sample, in a table.
  bool raw = false;  // Whether arrays are the model's own inputs and outputs.
};

// Without labels, the score holds only the counts of samples.
absl::StatusOr<pb::Score> RunInference(const InferenceRequest& request, Communicator& communicator);

}  // namespace octavo
