// Refuses preprocessing that would destroy a new run's inputs. Errors begin with a job key.
#pragma once

#include "data/pipeline.h"

namespace octavo {

// Refuses a scale that is meant for bytes, a resize that leaves black borders, and inputs that all
// come out alike.
absl::Status CheckInputs(const DatasetPtr& training, Pipeline pipeline);

// For standardized images of floats, whose type does not tell their scale: refuses other samples
// if most of their values lie far outside the training data. `name` begins the message.
absl::Status CheckSameScale(const DatasetPtr& samples, Pipeline pipeline, const std::string& name);

// The name of a feature that int8 would flatten, since all features share one scale and most of its
// values span only a few steps of that. Empty if there is none.
absl::StatusOr<std::string> FindFlattenedFeature(const DatasetPtr& training, Pipeline pipeline);

}  // namespace octavo
