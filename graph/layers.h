#pragma once

#include "graph/builder.h"
#include "proto/job.pb.h"

namespace octavo {

// The model that a job describes: its zoo network, for `classes` classes, or its list of layers.
// An error's message begins with the job key at fault.
absl::StatusOr<NewModel> BuildModel(const pb::Model& spec, int64_t classes);

}  // namespace octavo
