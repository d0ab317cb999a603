#include "data/sources/coco_outline.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "data/images/image_file.h"

namespace octavo {

absl::StatusOr<CocoOutline> CocoOutline::Of(const nlohmann::json& segmentation) {
  CocoOutline outline;
  if (segmentation.contains("size") && segmentation.contains("counts")) {
    RETURN_IF_ERROR(outline.ReadRuns(segmentation["size"], segmentation["counts"]));
    return outline;
  }
  if (!segmentation.is_array() || segmentation.empty())
    return BadInput(
        "it has no polygons or run lengths as its 'segmentation', and the model learns masks. "
        "Outline it, or use a detector of boxes.");
  // Some tools leave out the list around a single polygon.
  for (const nlohmann::json& corners :
       segmentation[0].is_number() ? nlohmann::json::array({segmentation}) : segmentation)
    RETURN_IF_ERROR(outline.ReadPolygon(corners));
  return outline;
}

absl::Status CocoOutline::ReadPolygon(const nlohmann::json& corners) {
  if (!corners.is_array() || corners.size() % 2 != 0 ||
      !std::all_of(corners.begin(), corners.end(), std::mem_fn(&nlohmann::json::is_number)))
    return BadInput("its segmentation has the polygon %s. Give [x, y, x, y, ...] in pixels.",
                    Shown(corners.dump()));
  polygons_.push_back(corners.get<std::vector<double>>());
  return absl::OkStatus();
}

absl::Status CocoOutline::ReadRuns(const nlohmann::json& size, const nlohmann::json& counts) {
  const auto are_counts = [](const nlohmann::json& list) {
    return list.is_array() && std::all_of(list.begin(), list.end(), [](const nlohmann::json& one) {
             return one.is_number() && one >= 0 && one <= ImageFile::kMostPixels;
           });
  };
  if (are_counts(size) && size.size() == 2) {
    height_ = size[0];
    width_ = size[1];
  }
  const int64_t pixels = height_ * width_;
  if (pixels == 0 || pixels > ImageFile::kMostPixels)
    return BadInput("its segmentation has the size %s. Give its image's [height, width].",
                    Shown(size.dump()));
  std::optional<PixelRuns> runs;
  if (counts.is_string()) runs = RunsOfText(counts.get<std::string>(), pixels);
  if (are_counts(counts)) runs = RunsOfCounts(counts.get<std::vector<int64_t>>(), pixels);
  if (!runs)
    return BadInput(
        "its segmentation's counts are no run lengths that add up to %d times %d pixels. Encode it "
        "again with pycocotools.",
        height_, width_);
  runs_ = *std::move(runs);
  return absl::OkStatus();
}

absl::StatusOr<PixelRuns> CocoOutline::Drawn(int width, int height) const {
  // Tracing takes time by the length of an outline.
  constexpr double kMostSidesAway = 4;
  constexpr int kLongestSide = 1 << 16;
  if (width == 0 || height == 0 || int64_t{width} * height > ImageFile::kMostPixels ||
      std::max(width, height) > kLongestSide)
    return BadInput(
        "a mask needs the 'width' and 'height' of its image, each up to %s. State them in "
        "'images'.",
        WithCommas(kLongestSide));
  if (height_ > 0 && (height_ != height || width_ != width))
    return BadInput(
        "its segmentation has the size [%d, %d], but its image has [height, width] of [%d, %d]. "
        "Encode it at that size.",
        height_, width_, height, width);
  PixelRuns all = runs_;
  for (const std::vector<double>& corners : polygons_) {
    for (const double place : corners) {
      if (!(std::abs(place) <= kMostSidesAway * std::max(width, height)))
        return BadInput("its segmentation reaches %g, far outside its image. Give it in pixels.",
                        place);
    }
    all = United(all, RunsOfPolygon(corners, width, height));
  }
  return all;
}

}  // namespace octavo
