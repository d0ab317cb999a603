// One image's annotations in Pascal VOC's XML.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace octavo {

struct VocFile {
  struct Object {
    std::string name;
    bool difficult = false;
    double left = 0, top = 0, right = 0, bottom = 0;  // As the file has them.
  };

  // Errors name the file and the line.
  static absl::StatusOr<VocFile> Read(const Path& path);

  std::string image;
  int width = 0, height = 0;  // 0 if not stated.
  std::vector<Object> objects;
  // LabelImg and CVAT call their database "Unknown", and count pixels from 0.
  bool is_from_labelling_tool = false;
};

bool IsXml(const Path& path);

}  // namespace octavo
