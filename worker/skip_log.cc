#include "worker/skip_log.h"

#include "absl/strings/str_split.h"
#include "base/log.h"

namespace octavo {

absl::Status SkipLog::Report(Communicator& communicator, const Batch& batch) {
  constexpr size_t kMostShown = 10;
  std::string own;
  for (const auto& [row, message] : batch.skipped) own += message + '\0';
  ASSIGN_OR_RETURN(const std::vector<std::string> parts, communicator.Gather(own));
  for (const std::string& part : parts) {
    for (const auto message : absl::StrSplit(part, '\0', absl::SkipEmpty())) {
      if (!logged_.emplace(message).second) continue;
      if (logged_.size() == kMostShown + 1)
        Warn("More samples are skipped. A run's train.log names them all.");
      (logged_.size() <= kMostShown ? LogLine
                                    : LogQuietly)("warning: skipped " + std::string(message));
    }
  }
  return absl::OkStatus();
}

}  // namespace octavo
