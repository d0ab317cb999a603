// Works out which classes a data set's masks hold. What a file stores is not always what it means:
// programs that save masks choose palettes and bit depths file by file.
#pragma once

#include "data/dataset.h"

namespace octavo {

class MaskSurvey {
 public:
  // Call one of these for each image in turn.
  absl::Status Add(const Path& path, const StoredMask& mask);
  void AddBroken() { masks_.emplace_back(); }

  // A mask in colours does not fit among masks of class numbers. This returns the places of such
  // masks, which then count as broken.
  std::vector<int> DropStrayColours(const DataContext& context);

  // Gives `index` the classes, and the way to tell them in a mask.
  absl::Status Finish(const pb::Source::Segmentation& spec, const DataContext& context,
                      pb::Index& index) const;

  // One stored value of one file.
  struct Shade {
    int32_t value, colour;
    bool in_palette;
    int64_t pixels = 0;
    int64_t inner_pixels = 0;  // Those whose four neighbours have the same value.
  };

 private:
  std::vector<std::vector<Shade>> masks_;
};

// Reads a mask in the way that a survey has recorded in `index`.
absl::StatusOr<Mask> ClassesOfPixels(const Path& path, const StoredMask& stored,
                                     const pb::Index& index);

absl::Status StrayColours(const Path& path);

}  // namespace octavo
