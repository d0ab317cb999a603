#pragma once

#include "orchestrator/init/draft.h"

namespace octavo {

// The part `train` of a first job: its batch, its loss and its stages.
std::string TrainText(const Draft& draft);

}  // namespace octavo
