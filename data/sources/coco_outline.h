// The `segmentation` of an annotation in a COCO file. Errors are sentences about the annotation.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "base/runs.h"
#include "base/status.h"

namespace octavo {

class CocoOutline {
 public:
  // Polygons, or run lengths as a list or a string.
  static absl::StatusOr<CocoOutline> Of(const nlohmann::json& segmentation);

  // On its image, whose sides are 0 if the file does not state them.
  absl::StatusOr<PixelRuns> Drawn(int width, int height) const;

 private:
  absl::Status ReadPolygon(const nlohmann::json& corners);
  absl::Status ReadRuns(const nlohmann::json& size, const nlohmann::json& counts);

  std::vector<std::vector<double>> polygons_;
  double length_ = 0;  // Of those, across and down.
  PixelRuns runs_;
  int64_t height_ = 0, width_ = 0;  // That the runs are for.
};

}  // namespace octavo
