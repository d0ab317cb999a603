#include "orchestrator/preflight/loader_needs.h"

#include <algorithm>

#include "base/stopwatch.h"

namespace octavo {

double SecondsToLoad(const Source& source) {
  constexpr int64_t kMostSamples = 64;
  const int64_t count = std::min(kMostSamples, source.size());
  Tensor sample(source.facts().sample), label(source.facts().label);
  const Stopwatch stopwatch;
  // A broken sample is for training to report.
  for (int64_t i = 0; i < count; ++i)
    source.Read(i * source.size() / count, i, sample.data(), label.data()).IgnoreError();
  return stopwatch.Seconds() / static_cast<double>(count);
}

}  // namespace octavo
