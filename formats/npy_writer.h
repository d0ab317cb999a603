#pragma once

#include <memory>

#include "base/files.h"
#include "base/tensor.h"

namespace octavo {

// Begins a NumPy file of float32 values. The caller writes them, and commits the file.
absl::StatusOr<std::unique_ptr<AtomicFile>> BeginNpy(const Path& path, const Shape& shape);

// The start of such a file.
std::string NpyHeader(const Shape& shape);

// Writes the contents of .npy files as a NumPy archive, under those names. It appears only once it
// is complete.
absl::Status WriteNpz(const Path& path,
                      const std::vector<std::pair<std::string, std::string>>& arrays);

}  // namespace octavo
