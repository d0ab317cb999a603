#pragma once

#include <string>

#include "orchestrator/job/job.h"

namespace octavo {

// Applies the KEY=VALUE of one --set. Problems are noted in the job.
void Override(const std::string& assignment, Job& job);

}  // namespace octavo
