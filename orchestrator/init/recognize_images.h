#pragma once

#include "orchestrator/init/paths.h"
#include "orchestrator/init/recognize.h"

namespace octavo {

// Images under `root` whose labels are in one of these tables. Nothing if none names them.
absl::StatusOr<std::optional<Recognized>> FromImageTables(const Path& root, const Paths& tables,
                                                          const std::string& label);

// Class folders, or images and masks, perhaps in a folder for each split.
absl::StatusOr<Recognized> FromImageFolders(const Path& folder);

}  // namespace octavo
