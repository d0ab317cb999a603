#pragma once

#include "data/dataset.h"

namespace octavo {

// An even spread of at most `limit` samples.
DatasetPtr Limited(DatasetPtr whole, int64_t limit);

// Those samples, or null if there are none. `how` goes into the fingerprint.
DatasetPtr Picked(DatasetPtr whole, std::vector<int64_t> picks, const std::string& how);

// The same samples, all with the label 0 and no classes, masks or boxes.
DatasetPtr WithoutLabels(DatasetPtr whole);

}  // namespace octavo
