#pragma once

#include "orchestrator/init/draft.h"
#include "orchestrator/init/init.h"
#include "orchestrator/workload.h"

namespace octavo {

// Gives the draft the model that the request names. Without one, photographs get a pretrained
// backbone, if its weights can be had.
absl::Status ChooseModel(const InitRequest& request, Draft& draft);

// The draft's job at its start.
absl::StatusOr<Workload> WorkloadOfDraft(const Draft& draft, const Path& job);

}  // namespace octavo
