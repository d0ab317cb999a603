#pragma once

#include <memory>

#include "base/files.h"
#include "base/tensor.h"

namespace octavo {

// Begins a NumPy file of float32 values. The caller writes them, and commits the file.
absl::StatusOr<std::unique_ptr<AtomicFile>> BeginNpy(const Path& path, const Shape& shape);

}  // namespace octavo
