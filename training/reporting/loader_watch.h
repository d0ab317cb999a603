#pragma once

#include "base/log.h"
#include "data/dataset.h"

namespace octavo {

// Says so, once, if training spends much of its time waiting for samples.
class LoaderWatch {
 public:
  // Arrays that fit in memory leave nothing to advise: a tiny model will always wait for them.
  LoaderWatch(const Dataset::Facts& data, int64_t cache_mb)
      : reads_images_(!data.array),
        is_silent_(data.array &&
                   data.size * data.array->elements() * int64_t{sizeof(float)} <= cache_mb << 20) {}

  // For each step but the first few: what it took, and how much of that a rank waited on average.
  void Add(double seconds, double waited, bool last) {
    constexpr double kWindowSeconds = 10, kLeastSeconds = 1, kNotable = 0.2;
    seconds_ += seconds;
    waited_ += waited;
    if (is_silent_ || seconds_ < (last ? kLeastSeconds : kWindowSeconds)) return;
    const double share = std::exchange(waited_, 0) / std::exchange(seconds_, 0);
    is_silent_ = share > kNotable;
    if (!is_silent_) return;
    Warn(
        "The loader holds training back: steps wait for samples %.0f%% of the time. Raise "
        "data.cache_mb, %suse a faster disk, or add cores.",
        100 * share, reads_images_ ? "store smaller images, " : "");
  }

 private:
  bool reads_images_, is_silent_;
  double seconds_ = 0, waited_ = 0;
};

}  // namespace octavo
