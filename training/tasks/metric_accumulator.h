#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "formats/scores.h"
#include "proto/checkpoint.pb.h"

namespace octavo {

// Counts over scored samples. They are added element by element, so that a score is the same for
// any number of ranks. A task's own items follow these. What it appends to these are records,
// which are joined, in an order that must not matter.
using MetricAccumulator = std::vector<int64_t>;
enum AccumulatorItem {
  kSampleCount,
  kSkipCount,
  kHugeLosses,
  kLossSum,
  kLossRemainders,
  kTaskItems
};

// Counts a sample, with its loss in fixed point.
inline void CountSample(double loss, std::span<int64_t> accumulator) {
  ++accumulator[kSampleCount];
  if (!(loss < 0x1p24)) return void(++accumulator[kHugeLosses]);
  const double coarse = std::floor(loss * 0x1p8);
  accumulator[kLossSum] += static_cast<int64_t>(coarse);
  accumulator[kLossRemainders] += std::llround((loss * 0x1p8 - coarse) * 0x1p32);
}

inline double Ratio(int64_t a, int64_t b) {
  return static_cast<double>(a) / static_cast<double>(b);
}

// All of a score but its metrics.
inline pb::Score BasicScore(std::span<const int64_t> accumulator) {
  const int64_t samples = accumulator[kSampleCount];
  pb::Score score;
  score.set_samples(samples);
  score.set_loss(accumulator[kHugeLosses] > 0
                     ? INFINITY
                     : Ratio(accumulator[kLossSum], samples) * 0x1p-8 +
                           Ratio(accumulator[kLossRemainders], samples) * 0x1p-40);
  if (accumulator[kSkipCount] > 0) score.set_skipped(accumulator[kSkipCount]);
  return score;
}

}  // namespace octavo
