#pragma once

#include "data/dataset.h"

namespace octavo {

// An even spread of at most `limit` samples.
DatasetPtr Limited(DatasetPtr whole, int64_t limit);

// A side without samples is null.
struct Holdout {
  DatasetPtr kept, held;
};

// Holds out about `fraction` of the samples, each by its own identity alone. The one exception: a
// class that would lose all of its samples keeps one.
Holdout HoldOut(const DatasetPtr& whole, double fraction);

}  // namespace octavo
