// What detection needs of a COCO file.
#pragma once

#include "data/sources/boxed_images.h"

namespace octavo {

// Holds one entry of the file in memory at a time. Errors name the file and the entry.
absl::StatusOr<BoxedSet> ReadCocoFile(const Path& path, bool with_masks = false);

}  // namespace octavo
