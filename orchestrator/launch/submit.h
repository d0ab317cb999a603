#pragma once

#include <string>

#include "orchestrator/train.h"
#include "proto/run.pb.h"

namespace octavo {

struct Submitted {
  Path folder;
  bool finished = false;    // The folder holds this job, finished, so nothing is started.
  std::string description;  // What is started.
  pb::Submission submission;
  bool active = false;  // A trial that was queued or running already.
};

// Checks a job, freezes it into its run folder and hands it to its launcher. A dry run only checks.
absl::StatusOr<Submitted> Submit(const TrainRequest& request, bool dry_run);

}  // namespace octavo
