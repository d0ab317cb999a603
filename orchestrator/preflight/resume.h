// What a job may change and still continue from a checkpoint.
#pragma once

#include <vector>

#include "base/files.h"
#include "orchestrator/job/job.h"
#include "proto/checkpoint.pb.h"

namespace octavo {

// Names each key that differs from the checkpoint's job and may not.
absl::Status CheckResumable(const Job& job, const pb::Manifest& manifest, const Path& checkpoint);

// Whether the stages that both have begun were the same, on the same data. One then leads to the
// other.
bool AreOfOneRun(const pb::Manifest& a, const pb::Manifest& b);

// Refuses changes to the model or to its preprocessing, which always come from the checkpoint.
absl::Status CheckSameModel(const Job& job, const pb::Manifest& manifest);

// The files that a job reads.
std::vector<Path> InputFiles(pb::JobSpec job);

}  // namespace octavo
