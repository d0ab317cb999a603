// Average precision as COCO's evaluation defines it, down to its ties.
#pragma once

#include <span>
#include <vector>

#include "base/boxes.h"

namespace octavo {

// The overlaps at which a detection is judged: 0.5, 0.55 and so on to 0.95.
inline constexpr int kOverlapLevels = 10;

// How one detection has fared. Bit i stands for level i.
struct Match {
  int64_t sample;
  int32_t label;
  float score;
  uint32_t hits, in_crowds;
};

// Of one image's detections, the best first. Only the first hundred of a class count.
std::vector<Match> Judge(const BoxLabel& truth, std::span<const Detection> found);

struct AveragePrecisions {
  std::vector<double> by_level;  // The mean over the classes that have objects.
  std::vector<double> by_class;  // The mean over the levels; NaN without objects.
};

// A sample's matches must be in their order; the samples may come in any.
AveragePrecisions MeanAveragePrecisions(std::vector<Match> matches,
                                        std::span<const int64_t> objects_per_class);

}  // namespace octavo
