#pragma once

#include <string>

#include "base/stopwatch.h"
#include "training/reporting/recorder.h"

namespace octavo {

// Shows one stage's progress: as a bar on a terminal, and as a line now and then in logs.
class ProgressDisplay {
 public:
  ProgressDisplay(std::string label, int64_t first_step, int64_t steps, int batch)
      : label_(std::move(label)), first_step_(first_step), steps_(steps), batch_(batch) {}

  // `seconds` is what the step took.
  void Show(const StepRecord& record, double seconds);

 private:
  std::string label_;
  int64_t first_step_, steps_;
  int batch_;
  int64_t seen_ = 0;
  double loss_ = 0, seconds_ = 0;  // Moving averages.
  Stopwatch since_bar_, since_line_;
};

}  // namespace octavo
