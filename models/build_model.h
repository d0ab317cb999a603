#pragma once

#include "models/builder.h"
#include "proto/job.pb.h"

namespace octavo {

// The model that a job describes: a base, up to any `cut`, and then its list of layers. The base is
// the zoo's network with so many outputs, or else `imported`, if there is one, as it is. The
// tensors of `imported` have no initializers. An error's message begins with the job key at fault.
absl::StatusOr<NewModel> BuildModel(const pb::Model& spec, int64_t outputs,
                                    const ModelGraph* imported = nullptr);

}  // namespace octavo
