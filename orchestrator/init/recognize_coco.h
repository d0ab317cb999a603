#pragma once

#include "orchestrator/init/paths.h"
#include "orchestrator/init/recognize.h"

namespace octavo {

bool IsJson(const Path& path);

// With those that are damaged but can be nothing else, so that their faults are reported.
Paths CocoFilesUnder(const Path& folder);

// A file's split is told by its name without numbers, or by its folder's under `root`.
absl::StatusOr<Recognized> FromCoco(const Path& root, const Paths& files);

}  // namespace octavo
