#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace octavo {

struct InitResult {
  std::string found;  // Such as "1,000 images in 10 classes".
  std::vector<std::string> notes;
};

// Looks at the data at `path`, and writes a commented job for it to `job`, which must not exist.
// `label` names a table's label column, or is empty.
absl::StatusOr<InitResult> Init(const Path& path, const std::string& label, const Path& job);

}  // namespace octavo
