#pragma once

#include "data/pipeline.h"

namespace octavo {

inline bool Standardizes(const pb::Normalize& normalize) {
  return normalize.has_method() && normalize.method() == pb::Normalize::STANDARDIZE;
}

// Calls `see` on each sample that is not skipped, in order, until it returns false.
absl::Status ForEachSample(const Source& source, absl::FunctionRef<bool(const Tensor&)> see);

// How a new model's inputs and labels are scaled: as the job says, or as learned from `training`.
absl::StatusOr<pb::Preprocessing> LearnPreprocessing(const DatasetPtr& training, Pipeline pipeline);

// How far the model's inputs typically lie from the mean of their channel.
absl::StatusOr<double> DeviationOfInputs(const DatasetPtr& training, Pipeline pipeline);

// The weight of each of `classes` in the loss. An error's message begins with a job key.
absl::StatusOr<std::vector<double>> WeighClasses(const pb::Train::ClassWeights& spec,
                                                 const Dataset& training,
                                                 const std::vector<std::string>& classes);

}  // namespace octavo
