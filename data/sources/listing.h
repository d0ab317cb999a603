#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "base/files.h"
#include "data/version.h"

namespace octavo {

struct ListedImage {
  std::string name;      // Its path from the folder.
  int64_t bytes = 0;     // 0 for a broken link too.
  bool foreign = false;  // In a format that octavo does not read.
};

// The images under a folder, at any depth and through links, in bytewise order. Hidden files and
// folders, and files that are no images, are passed over. A folder is listed once, however
// many links lead to it.
absl::StatusOr<std::vector<ListedImage>> ListImages(const Path& folder,
                                                    DataVersion version = DataVersion::kLatest);

// What is wrong with those of `images` that are known to be broken before they are read.
absl::Status CheckListed(const Path& folder, const std::vector<ListedImage>& images);

// Finds the listed image that a table or a COCO file means. It may give only the file's name, leave
// out the extension, or give the path that the file had on another machine.
class ImageFinder {
 public:
  explicit ImageFinder(std::vector<ListedImage> images);

  // Null if no image fits, or if several fit equally well.
  const ListedImage* Find(std::string name) const;

 private:
  static constexpr int64_t kAmbiguous = -1;

  std::vector<ListedImage> images_;
  // Places in `images_`, by each ending of their paths.
  std::unordered_map<std::string, int64_t> by_path_, by_ending_;
};

// Whether a file or folder of this name is some program's own.
bool IsHidden(const std::string& name);

}  // namespace octavo
