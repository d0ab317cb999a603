// The runtimes that a model can be trained for. A target picks the kernels of the one rewrite.
#pragma once

#include <string>

#include "base/status.h"

namespace octavo {

struct Target {
  std::string name;
  std::string extension;  // Of its exports.
  std::string grid_kernel;
  std::string requantize_kernel;
};

// An error's message begins with the job key.
absl::StatusOr<Target> FindTarget(const std::string& name);

}  // namespace octavo
