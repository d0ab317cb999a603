#pragma once

#include "base/log.h"

namespace octavo {

// Says so, once, if training spends much of its time waiting for samples.
class LoaderWatch {
 public:
  explicit LoaderWatch(bool reads_images) : reads_images_(reads_images) {}

  // For each step but the first few: what it took, and how much of that a rank waited on average.
  void Add(double seconds, double waited, bool last) {
    constexpr double kWindowSeconds = 10, kLeastSeconds = 1, kNotable = 0.2;
    seconds_ += seconds;
    waited_ += waited;
    if (warned_ || seconds_ < (last ? kLeastSeconds : kWindowSeconds)) return;
    const double share = std::exchange(waited_, 0) / std::exchange(seconds_, 0);
    warned_ = share > kNotable;
    if (!warned_) return;
    Warn(
        "The loader holds training back: steps wait for samples %.0f%% of the time. Raise "
        "data.cache_mb, %suse a faster disk, or add cores.",
        100 * share, reads_images_ ? "store smaller images, " : "");
  }

 private:
  bool reads_images_;
  double seconds_ = 0, waited_ = 0;
  bool warned_ = false;
};

}  // namespace octavo
