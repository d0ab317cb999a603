#pragma once

#include <string>
#include <vector>

#include "orchestrator/workload.h"

namespace octavo {

// The message begins with a job key.
absl::Status CheckPruning(const Workload& workload, std::vector<std::string>& warnings);

}  // namespace octavo
