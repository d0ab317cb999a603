#pragma once

#include <string>

#include "formats/json.h"
#include "worker/profile.h"

namespace octavo {

// What `train --profile` reports of a stage's timed steps, on rank 0.
struct StageProfile {
  std::string label;
  int64_t steps = 0;
  double seconds = 0, checkpoint_seconds = 0;  // In the steps, and between them.
  Profile times;
};

Json ToJson(const StageProfile& profile);
std::string ProfileText(const StageProfile& profile);

}  // namespace octavo
