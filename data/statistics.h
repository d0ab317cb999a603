#pragma once

#include "data/pipeline.h"

namespace octavo {

// How a new model's inputs and labels are scaled: as the job says, or as learned from `training`.
absl::StatusOr<pb::Preprocessing> LearnPreprocessing(const DatasetPtr& training, Pipeline pipeline);

// The weight of each of `classes` in the loss. An error's message begins with a job key.
absl::StatusOr<std::vector<double>> WeighClasses(const pb::Train::ClassWeights& spec,
                                                 const Dataset& training,
                                                 const std::vector<std::string>& classes);

}  // namespace octavo
