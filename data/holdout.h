// Splits a data set into a part to train on and a part to score, with no sample in both.
#pragma once

#include "data/dataset.h"

namespace octavo {

struct Holdout {
  DatasetPtr kept, held;              // A side without samples is null.
  bool in_blocks = false;             // Whether it is the end of each class that is held out.
  std::vector<std::string> unscored;  // Classes with too few samples or groups for both sides.
};

// docs/data.md has the rules. `whole` must have been opened for this hold-out.
Holdout HoldOut(const DatasetPtr& whole, const pb::Data::Holdout& spec,
                DataVersion version = DataVersion::kLatest);

}  // namespace octavo
