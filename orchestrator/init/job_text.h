#pragma once

#include "data/dataset.h"
#include "orchestrator/init/recognize.h"

namespace octavo {

// All that a first job for a data set follows from.
struct Draft {
  static constexpr double kHoldout = 0.2;

  void Skip(const absl::Status& example) {
    skip = true;
    data.notes.push_back(absl::StrCat("Broken samples are skipped. ", example.message()));
  }
  std::string Summary() const;
  bool masks() const { return !facts.mask_values.empty(); }
  bool boxes() const { return !facts.category_ids.empty(); }

  Recognized data;
  Dataset::Facts facts;  // Of the training data.
  Shape input;
  bool holdout = false, skip = false;
  bool photographs = false;  // Images larger than `input`.
};

// The job file, for a place in `folder`.
std::string JobText(const Draft& draft, const Path& folder);

}  // namespace octavo
