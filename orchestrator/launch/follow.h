// What users do with a run once it has been started.
#pragma once

#include <functional>
#include <string_view>

#include "orchestrator/launch/run_status.h"

namespace octavo {

// Returns once the run is neither queued nor running.
absl::StatusOr<RunStatus> WaitFor(const Path& run);

// Has the run write a checkpoint and end, and waits for that.
absl::StatusOr<RunStatus> Cancel(const Path& run);

// The same for several. All are asked first, so that none starts in the place that another leaves.
absl::Status CancelAll(const std::vector<Path>& runs);

// Gives `print` the run's log, and with `follow` all that is added until the run ends or `print`
// returns false.
absl::Status ShowLog(const Path& run, bool follow,
                     const std::function<bool(std::string_view)>& print);

}  // namespace octavo
