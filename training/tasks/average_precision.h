// Average precision as COCO's evaluation defines it, down to its ties.
#pragma once

#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/boxes.h"
#include "training/tasks/metric_accumulator.h"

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
// The same by another overlap than that of their boxes: the IoU with an object, or the share of the
// detection that lies in a crowd.
std::vector<Match> Judge(const BoxLabel& truth, std::span<const Detection> found,
                         absl::FunctionRef<double(size_t detection, size_t object)> overlap);

struct AveragePrecisions {
  std::vector<double> by_level;  // The mean over the classes that have objects.
  std::vector<double> by_class;  // The mean over the levels; NaN without objects.
};

// A sample's matches must be in their order; the samples may come in any.
AveragePrecisions MeanAveragePrecisions(std::vector<Match> matches,
                                        std::span<const int64_t> objects_per_class);

// For an accumulator whose items count each class's objects, and whose records are Matches.
void CountObjects(const BoxLabel& truth, MetricAccumulator& accumulator);
void RecordMatches(const std::vector<Match>& matches, MetricAccumulator& accumulator);
// Of the matches whose labels count from `first_label`.
AveragePrecisions RecordedPrecisions(const MetricAccumulator& accumulator, int32_t classes,
                                     int32_t first_label = 0);
// As the metrics `map` and `map50`, after that prefix.
void AddMeanPrecisions(const std::string& prefix, const AveragePrecisions& precisions,
                       pb::Score& score);

}  // namespace octavo
