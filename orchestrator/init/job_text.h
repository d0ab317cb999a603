#pragma once

#include "data/dataset.h"
#include "orchestrator/init/recognize.h"

namespace octavo {

// All that a first job for a data set follows from.
struct Draft {
  void Skip(const absl::Status& example) {
    skip = true;
    first_broken = std::string(example.message());
    data.notes.push_back(absl::StrCat("Broken samples are skipped. ", example.message()));
  }
  std::string Summary() const;
  bool masks() const { return !facts.mask_values.empty(); }
  bool boxes() const { return !facts.category_ids.empty(); }
  bool has_one_class_each() const {
    return !data.regression && !data.multi_label && !masks() && !boxes();
  }

  Recognized data;
  Dataset::Facts facts;  // Of the training data.
  Shape input;
  std::optional<pb::Data::Holdout> holdout;
  bool skip = false, has_rare_class = false;
  std::string first_broken;  // Why the first sample that is skipped cannot be read.
  bool photographs = false;  // Images larger than `input`.
};

// The job file, for a place in `folder`.
std::string JobText(const Draft& draft, const Path& folder);

}  // namespace octavo
