#pragma once

#include <string>
#include <vector>

#include "orchestrator/init/recognize.h"

namespace octavo {

struct InitRequest {
  Path data, job;
  TableHints hints;
  std::string model, normalize;  // Each may be empty.
  bool from_scratch = false;
};

struct InitResult {
  std::string found;  // Such as "1,000 images in 10 classes".
  std::vector<std::string> notes;
  std::string pretrained;         // The model that the job starts from, if any.
  std::optional<double> seconds;  // That the job will take on this machine.
};

// Looks at the data, and writes a commented job for it. The job's file must not exist.
absl::StatusOr<InitResult> Init(const InitRequest& request);

}  // namespace octavo
