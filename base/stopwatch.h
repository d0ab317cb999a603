#pragma once

#include <algorithm>
#include <chrono>
#include <utility>

namespace octavo {

// Time since construction, on a clock that never jumps.
class Stopwatch {
 public:
  double Seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// For deadlines in a loop that asks several times a second. A long gap between two questions means
// that the process was suspended, and hardly counts.
class AwakeStopwatch {
 public:
  double Seconds() {
    constexpr double kLongestGap = 0.5;
    return seconds_ += std::min(std::exchange(since_question_, {}).Seconds(), kLongestGap);
  }

 private:
  Stopwatch since_question_;
  double seconds_ = 0;
};

}  // namespace octavo
