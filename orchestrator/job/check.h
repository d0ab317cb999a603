#pragma once

#include "orchestrator/job/job.h"

namespace octavo {

// Notes what is missing from a job with its defaults filled in, and what cannot be, as far as that
// shows without its data. Loads its plug-ins.
void CheckJob(Job& job);

// After that, for a job whose model is still to be built.
void CheckLayers(Job& job);

// The message begins with a job key.
absl::Status CheckNormalize(const pb::Normalize& normalize, int64_t channels);

}  // namespace octavo
