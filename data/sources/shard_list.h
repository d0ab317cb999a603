#pragma once

#include <vector>

#include "base/files.h"

namespace octavo {

// Also one that is compressed, so that reading it can say so.
bool IsShard(const Path& path);

// The path itself if it exists, or else the nearest folder above it that does.
Path ExistingPartOf(Path path);

// What `files` names, in order: a file, the shards of a folder, or those that fit a pattern. That
// may have wildcards and one range such as {000..146}, after the folders that exist.
absl::StatusOr<std::vector<Path>> ListShards(const std::string& files);

}  // namespace octavo
