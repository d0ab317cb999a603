// What may stand for JOB and for CHECKPOINT on the command line.
#pragma once

#include <optional>

#include "orchestrator/job/load.h"
#include "orchestrator/run/run_folder.h"
#include "orchestrator/workload.h"

namespace octavo {

struct JobInput {
  Job job;  // With its output, but perhaps without a name.
  std::string default_name;
  Path file;                             // That it was read from.
  std::optional<Checkpoint> checkpoint;  // If that file is one.
};

// A job file, a checkpoint or a run folder. `output` replaces the job's unless it is empty.
absl::StatusOr<JobInput> ReadJobInput(const Path& path, const JobChanges& changes,
                                      const Path& output);

// The job at its start, or continued from `from` if its rules allow.
absl::StatusOr<Workload> BeginWorkload(JobInput input, std::optional<FoundCheckpoint> from);

// A checkpoint or a run folder, without its data. With `any_scheme`, the target and `quantization`
// of a float model may be changed.
absl::StatusOr<Workload> ReadCheckpointInput(const Path& path, const JobChanges& changes,
                                             bool any_scheme = false);

// Refuses to write over the checkpoint, or over a file that its job reads.
absl::Status CheckIsNoInput(const Path& output, const Workload& workload);

// Refuses a run folder whose run has not reached its end. A checkpoint that is named may be any.
absl::Status CheckIsFinished(const Path& path, const Workload& workload);

}  // namespace octavo
