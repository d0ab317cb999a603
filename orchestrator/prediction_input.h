#pragma once

#include "orchestrator/workload.h"

namespace octavo {

// Samples without labels, from an image, a folder, a CSV or a NumPy file. They are preprocessed as
// in training, but for an array under `raw`, which is the model's input as it is.
absl::StatusOr<OpenData> OpenInput(const Workload& workload, const Path& path, bool raw);

}  // namespace octavo
