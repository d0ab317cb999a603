// Checks what octavo depends on, by using it.
#pragma once

#include <string>
#include <vector>

#include "proto/job.pb.h"
#include "worker/comm/communicator.h"

namespace octavo {

struct Finding {
  enum Verdict { kOk, kAbsent, kWarning, kFailed };

  std::string subject;
  Verdict verdict;
  std::string text;  // With the fix, if something is wrong.
};

// All ranks call this, and the leader gets everyone's findings. That there is no driver is a
// failure only if `device` asks for a GPU.
absl::StatusOr<std::vector<Finding>> Examine(Communicator& communicator,
                                             pb::Placement::Device device);

}  // namespace octavo
