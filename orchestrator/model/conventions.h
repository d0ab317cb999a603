// A trained model expects its inputs, and gives its outputs, in one way. A new run keeps to that
// way where it can be known, and asks where it cannot. Errors begin with a job key.
#pragma once

#include "orchestrator/model/new_model.h"
#include "orchestrator/workload.h"

namespace octavo {

// Puts the weights' own normalization, or else a teacher's, in place of what the manifest has
// learned from the data.
absl::Status KeepInputConventions(Workload& workload, const ModelSource& model);

// Settles a regression's units, and refuses an uncertain order of classes and a head that nothing
// would train.
absl::Status KeepOutputConventions(Workload& workload, const ModelSource& model,
                                   const ModelSource::Start& start);

// For a job without labels, whose data cannot say what the model's outputs mean. A checkpoint does,
// and another model's vector is taken for logits.
void KeepMeaningOfOutputs(Workload& workload, const ModelSource& model);

}  // namespace octavo
