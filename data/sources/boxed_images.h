// Image files with boxes, whatever the format of their annotations.
#pragma once

#include <string>
#include <vector>

#include "base/boxes.h"
#include "data/sources/image_files.h"

namespace octavo {

// Ids are JSON text, and both lists are in their order.
struct BoxedSet {
  struct Image {
    std::string id, name;
    int width = 0, height = 0;            // 0 if not stated.
    std::vector<Annotation> annotations;  // Their labels are places in `categories`.
    std::string first_annotation;         // For messages.
    std::vector<PixelRuns> masks;         // One for each annotation, or none.
  };
  struct Category {
    std::string id, name;
    std::string first_annotation;  // Empty if it has none.
  };

  std::vector<Image> images;
  std::vector<Category> categories;
};

// Gives the index of those images their boxes and classes.
void AddBoxesTo(pb::Index& index, const BoxedSet& set, const DataContext& context);

class BoxedImages final : public ImageFiles {
 public:
  using ImageFiles::ImageFiles;

  Annotated Boxes(int64_t sample) const override;
  std::vector<int> ClassesIn(int64_t sample) const override;
};

}  // namespace octavo
