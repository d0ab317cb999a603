// The models that teach stages under `distill`.
#pragma once

#include <string>

#include "orchestrator/coordinator.h"
#include "orchestrator/workload.h"

namespace octavo {

// On the leader: reads and checks the teachers that the remaining stages name. The message begins
// with a job key.
absl::Status ReadTeachers(Workload& workload, std::vector<std::string>& warnings);

// At the start of a stage that distills: puts its teacher into every rank's state, so that a
// checkpoint needs no other file.
absl::Status SeatTeacher(Coordinator& coordinator, Workload& workload, int stage);

inline bool IsTeacherState(const std::string& tensor) { return tensor.starts_with(kTeacherPrefix); }

}  // namespace octavo
