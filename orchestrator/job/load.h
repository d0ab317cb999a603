#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "orchestrator/job/job.h"

namespace octavo {

// What the command line changes in a job.
struct JobChanges {
  std::string data_job;  // A job file whose data takes the place of the job's own, or empty.
  std::vector<std::string> assignments;
};

// These give a job with its defaults filled in, or all its problems at once.
absl::StatusOr<Job> LoadJob(const Path& file, const JobChanges& changes);
// As if a file in `folder` held that text. `place` stands for that file in messages.
absl::StatusOr<Job> LoadJobText(const std::string& text, const Path& folder,
                                const std::string& place);
absl::StatusOr<Job> LoadStoredJob(const pb::JobSpec& stored, const Path& checkpoint,
                                  const JobChanges& changes);

// Of a job that a command has made. `place` stands for its file in messages.
absl::StatusOr<Job> CompleteJob(const pb::JobSpec& spec, const std::string& place,
                                const JobChanges& changes);

}  // namespace octavo
