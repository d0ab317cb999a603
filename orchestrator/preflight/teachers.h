// The models that teach stages under `distill`.
#pragma once

#include <string>

#include "orchestrator/workload.h"

namespace octavo {

// On the leader: reads and checks the teachers that the remaining stages name. The message begins
// with a job key.
absl::Status ReadTeachers(Workload& workload, std::vector<std::string>& warnings);

}  // namespace octavo
