// What detection needs of a COCO file.
#pragma once

#include "data/sources/boxed_images.h"

namespace octavo {

// An annotation that lacks an optional mask counts as a crowd, and so is neither found nor missed.
enum class CocoMasks { kUnread, kRequired, kOptional };

// Holds one entry of the file in memory at a time. Errors name the file and the entry.
absl::StatusOr<BoxedSet> ReadCocoFile(const Path& path, CocoMasks masks = CocoMasks::kUnread);

}  // namespace octavo
