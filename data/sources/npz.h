// NumPy's archives of arrays. The path "data.npz/x" names the array x of data.npz.
#pragma once

#include "base/files.h"

namespace octavo {

bool IsNpz(const Path& path);

// The paths of an archive's arrays, in its order.
absl::StatusOr<std::vector<Path>> ArraysIn(const Path& archive);

// An array's .npy file, which is held in memory.
absl::StatusOr<InputFile> UnpackArray(const Path& array);

// Whether a file's or an array's name says that it holds labels, as "y_train" does.
bool IsNamedAsLabels(const Path& path);

// The path itself unless it is a whole archive. Else that of its one array of labels, or of
// samples.
absl::StatusOr<Path> ChooseArray(const Path& path, bool labels);

}  // namespace octavo
