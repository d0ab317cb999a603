#pragma once

#include <string>

#include "orchestrator/workload.h"

namespace octavo {

// The command that makes a model for that target of the checkpoint at `path`.
std::string RetargetCommand(const Target& target, const Checkpoint& checkpoint, const Path& path);

// The refusal to use a checkpoint for `target`, with the command that retargets it.
absl::Status NotTrainedFor(const std::string& target, const Checkpoint& checkpoint,
                           const Path& path);

// Refuses an integer model's export to a file of another target's kind.
absl::Status CheckTrainedFor(const Path& file, const Workload& workload);

}  // namespace octavo
