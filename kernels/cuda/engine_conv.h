#pragma once

#include <memory>
#include <string>

#include "kernels/cuda/engine.h"

namespace octavo {

// The kernel that `engine` makes of `spec`, with the passes that lead to its problem and back.
absl::StatusOr<std::unique_ptr<Kernel>> NewEngineConv(const KernelSpec& spec, Engine engine,
                                                      std::string name);

}  // namespace octavo
