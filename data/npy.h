#pragma once

#include "base/files.h"
#include "data/source.h"

namespace octavo {

// The samples of a NumPy file, without labels: float32 or uint8, in either order, with or without
// a first axis of samples. The file is mapped, not read.
absl::StatusOr<SourcePtr> OpenNpyInputs(const Path& path, const Shape& input);

}  // namespace octavo
