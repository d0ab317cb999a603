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
        "Outline it, set data.on_error to skip, or use a detector of boxes.");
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
  const std::vector<double>& places = polygons_.emplace_back(corners.get<std::vector<double>>());
  // Tracing takes time by the length of an outline.
  constexpr int64_t kMostPixels = 1'000'000, kMostPolygons = 1000;
  bool is_near = true;
  for (size_t i = 0; i < places.size(); ++i) {
    length_ += std::abs(places[i] - places[(i + 2) % places.size()]);
    is_near &= std::abs(places[i]) <= kMostPixels;
  }
  if (is_near && length_ <= kMostPixels && std::ssize(polygons_) <= kMostPolygons)
    return absl::OkStatus();
  return BadInput(
      "its segmentation is past the limit of %s, or of %s in length. Give it as run lengths.",
      Counted(kMostPolygons, "polygon"), Counted(kMostPixels, "pixel"));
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
  if (width == 0 || height == 0 || int64_t{width} * height > ImageFile::kMostPixels)
    return BadInput(
        "a mask needs the 'width' and 'height' of its image, which may have %s. State them in "
        "'images'.",
        Counted(ImageFile::kMostPixels, "pixel"));
  if (height_ > 0 && (height_ != height || width_ != width))
    return BadInput(
        "its segmentation has the size [%d, %d], but its image has [height, width] of [%d, %d]. "
        "Encode it at that size.",
        height_, width_, height, width);
  PixelRuns all = runs_;
  for (const std::vector<double>& corners : polygons_)
    all = United(all, RunsOfPolygon(corners, width, height));
  return all;
}

}  // namespace octavo
