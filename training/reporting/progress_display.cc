#include "training/reporting/progress_display.h"

#include <cmath>

#include "base/log.h"
#include "base/text.h"
#include "formats/json.h"
#include "formats/scores.h"

namespace octavo {

void ProgressDisplay::Show(const StepRecord& record, double seconds) {
  constexpr double kBarSeconds = 0.1, kLineSeconds = 10;
  constexpr int64_t kBarWidth = 16, kAveragedSteps = 30;
  if (steps_ > 0) {
    const double weight = 1 / static_cast<double>(std::min(++seen_, kAveragedSteps));
    loss_ = std::lerp(loss_, record.loss, weight);
    seconds_ = seen_ <= 2 ? seconds : std::lerp(seconds_, seconds, weight);  // The first is slow.
    const int64_t done = record.step - first_step_;
    const std::string figures =
        absl::StrFormat("%d/%d  loss %.4f  %s samples/s  %s left", done, steps_, loss_,
                        WithCommas(std::llround(batch_ / seconds_)),
                        Duration(seconds_ * static_cast<double>(steps_ - done)));
    if (since_line_.Seconds() > kLineSeconds || done == steps_) {
      (LogIsTerminal() && done < steps_ ? LogQuietly : LogLine)(label_ + "  step " + figures);
      since_line_ = {};
    } else if (LogIsTerminal() && since_bar_.Seconds() > kBarSeconds) {
      std::string bar(kBarWidth * done / steps_, '#');
      bar.resize(kBarWidth, '.');
      ShowTransientLine("[" + bar + "] " + figures);
      since_bar_ = {};
    }
  }
  if (record.validation) {
    Log("%s  epoch %.2f  validation: %s", label_, record.epoch, ScoreText(*record.validation));
  }
}

}  // namespace octavo
