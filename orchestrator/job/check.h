#pragma once

#include "orchestrator/job/job.h"

namespace octavo {

// Notes what is missing from a job with its defaults filled in, and what cannot be, as far as that
// shows without its data.
void CheckJob(Job& job);

}  // namespace octavo
