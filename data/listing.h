#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace octavo {

struct ListedImage {
  std::string name;      // Its path from the folder.
  int64_t bytes = 0;     // 0 for a broken link too.
  bool foreign = false;  // In a format that octavo does not read.
};

// The images under a folder, at any depth and through links, in bytewise order. Hidden files and
// folders, and files that are no images, are passed over.
absl::StatusOr<std::vector<ListedImage>> ListImages(const Path& folder);

// What is wrong with those of `images` that are known to be broken before they are read.
absl::Status CheckListed(const Path& folder, const std::vector<ListedImage>& images);

// Whether a file or folder of this name is some program's own.
bool IsHidden(const std::string& name);

}  // namespace octavo
