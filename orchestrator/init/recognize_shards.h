#pragma once

#include "orchestrator/init/paths.h"
#include "orchestrator/init/recognize.h"

namespace octavo {

// Those in the folder, and in the folders in it.
Paths ShardsUnder(const Path& folder);

// Shards whose paths from `folder` differ only in their numbers are one split. `label` may be
// empty.
absl::StatusOr<Recognized> FromShards(const Path& folder, const Paths& shards,
                                      const std::string& label);

}  // namespace octavo
