// Default learning rates. The rate that trains random weights would destroy trained ones.
#pragma once

#include "proto/job.pb.h"

namespace octavo {

// For a stage that states none. The stages before it must have theirs.
double DefaultLearningRate(const pb::JobSpec& job, int stage);

}  // namespace octavo
