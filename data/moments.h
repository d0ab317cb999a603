#pragma once

#include <algorithm>
#include <cmath>

namespace octavo {

// Sums are taken from the first value, so that a large mean does not swamp the spread.
class Moments {
 public:
  void Add(double x) {
    if (std::isnan(x)) return;
    if (count_++ == 0) origin_ = least_ = greatest_ = x;
    sum_ += x - origin_;
    squares_ += (x - origin_) * (x - origin_);
    least_ = std::min(least_, x);
    greatest_ = std::max(greatest_, x);
  }
  double least() const { return least_; }
  double greatest() const { return greatest_; }
  double mean() const { return origin_ + offset(); }
  double variance() const { return squares_ / std::max(count_, 1.0) - offset() * offset(); }
  // 1 for a constant, which is then only shifted.
  double deviation() const { return variance() > 1e-60 ? std::sqrt(variance()) : 1; }

 private:
  double offset() const { return sum_ / std::max(count_, 1.0); }
  double count_ = 0, origin_ = 0, sum_ = 0, squares_ = 0, least_ = 0, greatest_ = 0;
};

}  // namespace octavo
