// The files of a data set in YOLO's format, as Ultralytics, Roboflow, CVAT and LabelImg write them.
#pragma once

#include <string>
#include <vector>

#include "base/boxes.h"
#include "base/files.h"

namespace octavo {

// The file that names the classes: Ultralytics' YAML, or a text file with a name on each line.
struct YoloSettings {
  static absl::StatusOr<YoloSettings> Read(const Path& path);
  // Such a file in the folder, or else in one of the few above it. Empty if there is none.
  static Path FindNear(Path folder);

  std::vector<std::string> names;
  bool has_keypoints = false;  // If so, the numbers after a box are not those of a polygon.
  // As the YAML file has them: the folder that the others start from, and the places of images.
  std::string root;
  std::vector<std::string> train, validation;
};

// Where an image's labels are, unless the job names their folder. The file may not exist.
Path YoloLabelsOf(const Path& image);

// The boxes are shares of the image. A polygon gives the box around it.
absl::StatusOr<std::vector<Annotation>> ReadYoloLabels(const Path& path,
                                                       const YoloSettings& settings);

}  // namespace octavo
