#pragma once

#include "base/process.h"

namespace octavo {

// Runs the job that is frozen in a run folder, and restarts it after faults. Returns the job's exit
// status. `command` starts the ranks within an allocation. If it is empty, the supervisor leases
// this machine's devices, or finds out which of the job's hosts answer.
absl::StatusOr<int> Supervise(const Path& run, const Words& command);

}  // namespace octavo
