#pragma once

#include <optional>

#include "formats/export.h"
#include "formats/json.h"
#include "orchestrator/job/job.h"
#include "orchestrator/job/load.h"
#include "training/loop.h"

namespace octavo {

// Gets each line of metrics.jsonl on the leader, with the job's `steps` added.
using StepListener = std::function<void(const Json&)>;

struct TrainRequest {
  Path job;  // A job file, a checkpoint or a run folder.
  JobChanges changes;
  Path output;  // Empty for the job's own.
  bool overwrite = false;
  int threads = 0;
  StopRules stop;
  bool profile = false;
  StepListener on_step;  // May be empty.
  // For the leader: a job that a command has made, in place of `job` and `changes`, and a file that
  // gets the export too.
  std::optional<Job> made_job;
  Path model_file;
};

// Only the leader's is complete.
struct TrainResult {
  bool finished = false;
  pb::Progress progress;
  pb::FloatComparison comparison;
  std::string widths;  // Of the integer model, such as "int8".
  Json summary;
  Path folder;
  Path model;  // Empty if none was exported.
  Path report;
  int64_t float_bytes = 0;
  ExportResult exported;
  std::vector<StageProfile> profiles;
};

// Starts or resumes a run, and takes it to its end or to a stop. All ranks call this.
absl::StatusOr<TrainResult> Train(const TrainRequest& request, Communicator& communicator);

}  // namespace octavo
