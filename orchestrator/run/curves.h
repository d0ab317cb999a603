#pragma once

#include "diagnostics/pages/html.h"
#include "orchestrator/run/run_folder.h"

namespace octavo {

// The training loss and each validation figure, up to that step. None if the folder has no metrics.
std::vector<Curve> TrainingCurves(const RunFolder& folder, int64_t last_step);

}  // namespace octavo
