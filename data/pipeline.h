// From a data set's samples to a step's: decoding, framing, normalizing and labels.
#pragma once

#include "data/cache.h"
#include "data/dataset.h"
#include "data/source.h"
#include "proto/checkpoint.pb.h"

namespace octavo {

struct Pipeline {
  std::string key;  // As in DataContext.
  Shape input;
  std::vector<ModelInput> inputs;  // What that is made of.
  pb::Data data;                   // Of which `resize`, `augment` and `on_error` apply.
  // Pixels of 8 bits are left as they are. If it is empty, so are values.
  pb::Preprocessing preprocessing;
  // The model's classes. With none, labels are values.
  std::vector<std::string> classes;
  bool classes_listed = true;  // By the job: see PlacesAmong.
  bool labelled = true;
  bool per_pixel = false;
  bool boxes = false, object_masks = false;

  uint64_t seed = 0;
  DataVersion version = DataVersion::kLatest;
  CacheBudget budget;
};

absl::StatusOr<SourcePtr> NewSource(const DatasetPtr& dataset, const Pipeline& pipeline);

}  // namespace octavo
