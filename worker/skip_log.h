#pragma once

#include <set>
#include <string>

#include "data/loader.h"
#include "worker/comm/communicator.h"

namespace octavo {

// Brings word of skipped samples to the leader's log, once for each.
class SkipLog {
 public:
  // All ranks call this together.
  absl::Status Report(Communicator& communicator, const Batch& batch);

 private:
  std::set<std::string> logged_;
};

}  // namespace octavo
