#include "training/tasks/average_precision.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <tuple>

namespace octavo {
namespace {

using MatchRecord = std::array<int64_t, 3>;

double OverlapAt(int level) { return 0.5 + level * ((0.95 - 0.5) / (kOverlapLevels - 1)); }

// The mean, over 101 recalls, of the best precision at that recall or beyond.
double AveragePrecision(std::span<const Match> ranked, int level, int64_t objects) {
  constexpr int kRecalls = 101;
  std::vector<double> recalls, precisions;
  double hits = 0, tries = 0;
  for (const Match& match : ranked) {
    if ((match.in_crowds >> level & 1) != 0) continue;
    ++tries;
    if ((match.hits >> level & 1) == 0) continue;
    recalls.push_back(++hits / static_cast<double>(objects));
    precisions.push_back(hits / tries);
  }
  for (int64_t i = std::ssize(precisions) - 1; i > 0; --i)
    precisions[i - 1] = std::max(precisions[i - 1], precisions[i]);
  precisions.push_back(0);
  double sum = 0;
  for (int i = 0; i < kRecalls; ++i)
    sum += precisions[std::ranges::lower_bound(recalls, i * 0.01) - recalls.begin()];
  return sum / kRecalls;
}

}  // namespace

std::vector<Match> Judge(const BoxLabel& truth, std::span<const Detection> found) {
  return Judge(truth, found, [&](size_t detection, size_t place) {
    const Annotation& object = truth.annotations()[place];
    return (object.crowd ? ShareInside : Iou)(found[detection].box, object.box);
  });
}

std::vector<Match> Judge(const BoxLabel& truth, std::span<const Detection> found,
                         absl::FunctionRef<double(size_t detection, size_t object)> overlap) {
  constexpr int kMostOfClass = 100;
  const std::span<const Annotation> objects = truth.annotations();
  std::vector<uint32_t> taken(objects.size());  // By level.
  std::map<int32_t, int> counts;
  std::vector<Match> matches;
  for (const Detection& detection : found) {
    if (++counts[detection.label] > kMostOfClass) continue;
    std::vector<std::pair<double, size_t>> near;
    double in_crowd = 0;
    for (size_t i = 0; i < objects.size(); ++i) {
      if (objects[i].label != detection.label) continue;
      const double shared = overlap(&detection - found.data(), i);
      if (objects[i].crowd) {
        in_crowd = std::max(in_crowd, shared);
      } else if (shared >= OverlapAt(0)) {
        near.emplace_back(shared, i);
      }
    }
    std::ranges::sort(near, std::greater());
    Match match = {truth.sample, detection.label, detection.score, 0, 0};
    for (int level = 0; level < kOverlapLevels; ++level) {
      const uint32_t bit = 1U << level;
      const auto best = std::ranges::find_if(
          near, [&](const auto& object) { return (taken[object.second] & bit) == 0; });
      if (best != near.end() && best->first >= OverlapAt(level)) {
        taken[best->second] |= bit;
        match.hits |= bit;
      } else if (in_crowd >= OverlapAt(level)) {
        match.in_crowds |= bit;
      }
    }
    matches.push_back(match);
  }
  return matches;
}

AveragePrecisions MeanAveragePrecisions(std::vector<Match> matches,
                                        std::span<const int64_t> objects_per_class) {
  std::ranges::stable_sort(matches, {},
                           [](const Match& v) { return std::tuple(v.label, -v.score, v.sample); });
  const auto present =
      static_cast<double>(std::ssize(objects_per_class) - std::ranges::count(objects_per_class, 0));
  AveragePrecisions means = {std::vector<double>(kOverlapLevels)};
  for (int32_t label = 0; label < std::ssize(objects_per_class); ++label) {
    const auto begin = std::ranges::lower_bound(matches, label, {}, &Match::label),
               end = std::ranges::upper_bound(matches, label, {}, &Match::label);
    means.by_class.push_back(objects_per_class[label] > 0 ? 0 : NAN);
    for (int level = 0; level < kOverlapLevels && objects_per_class[label] > 0; ++level) {
      const double precision = AveragePrecision({begin, end}, level, objects_per_class[label]);
      means.by_level[level] += precision / present;
      means.by_class.back() += precision / kOverlapLevels;
    }
  }
  return means;
}

void CountObjects(const BoxLabel& truth, MetricAccumulator& accumulator) {
  for (const Annotation& object : truth.annotations())
    accumulator[kTaskItems + object.label] += object.crowd ? 0 : 1;
}

void RecordMatches(const std::vector<Match>& matches, MetricAccumulator& accumulator) {
  for (const Match& match : matches)
    std::ranges::copy(std::bit_cast<MatchRecord>(match), std::back_inserter(accumulator));
}

AveragePrecisions RecordedPrecisions(const MetricAccumulator& accumulator, int32_t classes,
                                     int32_t first_label) {
  std::vector<Match> matches;
  for (size_t at = kTaskItems + classes; at < accumulator.size(); at += MatchRecord().size()) {
    matches.push_back(std::bit_cast<Match>(
        MatchRecord{accumulator[at], accumulator[at + 1], accumulator[at + 2]}));
    matches.back().label -= first_label;
  }
  return MeanAveragePrecisions(std::move(matches),
                               std::span(accumulator).subspan(kTaskItems, classes));
}

void AddMeanPrecisions(const std::string& prefix, const AveragePrecisions& precisions,
                       pb::Score& score) {
  const std::vector<double>& means = precisions.by_level;
  AddMetric(prefix + "map", std::accumulate(means.begin(), means.end(), 0.0) / kOverlapLevels,
            score);
  AddMetric(prefix + "map50", means[0], score);
}

}  // namespace octavo
