#pragma once

#include <functional>
#include <string>

#include "base/process.h"
#include "orchestrator/run/run_folder.h"

namespace octavo {

struct AttemptResult {
  int exit;
  std::string cause;  // Of a failure: the line that says most about it.
};

// Runs a job's ranks once, and passes on what they print. Once `stop` is true it asks them to stop.
// It ends them if rank 0's pulse stands still, and leaves none of their processes on this machine.
AttemptResult RunAttempt(const Words& command, const RunFolder& folder, double timeout_seconds,
                         const std::function<bool()>& stop);

}  // namespace octavo
