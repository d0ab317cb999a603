// Refuses preprocessing that would destroy a new run's inputs. Errors begin with a job key.
#pragma once

#include "data/pipeline.h"

namespace octavo {

// Refuses a scale that is meant for bytes, a resize that leaves black borders, and inputs that all
// come out alike.
absl::Status CheckInputs(const DatasetPtr& training, Pipeline pipeline);

// The name of a table's feature that int8 would flatten, since all features share one scale and its
// values span only a few steps of that. Empty if there is none.
absl::StatusOr<std::string> FindFlattenedFeature(const DatasetPtr& training, Pipeline pipeline);

}  // namespace octavo
