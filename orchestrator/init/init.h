#pragma once

#include <string>
#include <vector>

#include "orchestrator/init/recognize.h"

namespace octavo {

struct InitResult {
  std::string found;  // Such as "1,000 images in 10 classes".
  std::vector<std::string> notes;
};

// Looks at the data at `path`, and writes a commented job for it to `job`, which must not exist.
absl::StatusOr<InitResult> Init(const Path& path, const TableHints& hints, const Path& job);

}  // namespace octavo
