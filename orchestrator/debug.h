#pragma once

#include "diagnostics/debugger.h"
#include "orchestrator/job/load.h"

namespace octavo {

struct DebugRequest {
  Path checkpoint;  // Or a run folder.
  JobChanges changes;
  Path page;  // Gets the report, unless it is empty.
  int threads = 0;
  int64_t samples = 0;
};

// Runs the debugger on this rank alone. A float model is calibrated first.
absl::StatusOr<Diagnosis> Debug(const DebugRequest& request);

}  // namespace octavo
