#pragma once

#include <string>
#include <vector>

#include "base/boxes.h"
#include "base/files.h"

namespace octavo {

// What detection needs of a COCO file. Ids are JSON text, and both lists are in their order.
struct CocoFile {
  struct Image {
    std::string id, name;
    int width = 0, height = 0;            // 0 if not stated.
    std::vector<Annotation> annotations;  // Their labels are places in `categories`.
    std::string first_annotation;         // For messages.
  };
  struct Category {
    std::string id, name;
    std::string first_annotation;  // Empty if it has none.
  };

  std::vector<Image> images;
  std::vector<Category> categories;
};

// Holds one entry of the file in memory at a time. Errors name the file and the entry.
absl::StatusOr<CocoFile> ReadCocoFile(const Path& path);

}  // namespace octavo
