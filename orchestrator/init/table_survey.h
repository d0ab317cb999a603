#pragma once

#include <cmath>
#include <set>

#include "orchestrator/init/recognize.h"

namespace octavo {

// Whether numeric labels are values to predict, rather than classes.
class LabelSurvey {
 public:
  void See(double label) {
    ++count_;
    fractions_ |= label != std::trunc(label);
    if (std::isfinite(label) && distinct_.size() < kMostClasses) distinct_.insert(label);
  }
  // Classes are few, or are numbered without gaps and come often.
  bool AreValues() const {
    constexpr int64_t kFew = 20;
    const int64_t distinct = std::ssize(distinct_);
    if (fractions_ || distinct <= kFew) return fractions_;
    const bool numbered = *distinct_.begin() <= 1 &&
                          *distinct_.rbegin() - *distinct_.begin() < static_cast<double>(distinct);
    return !numbered || count_ < 2 * distinct;
  }

 private:
  static constexpr size_t kMostClasses = 1'000'000;
  int64_t count_ = 0;
  bool fractions_ = false;
  std::set<double> distinct_;
};

// Chooses a table's label, unless the hints do, and what to do with its other columns.
absl::StatusOr<Recognized> SurveyTable(const Path& path, const TableHints& hints);

}  // namespace octavo
