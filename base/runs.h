// The pixels of one object in an image, as COCO's files have them: in runs down the columns.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/boxes.h"

namespace octavo {

// The pixel at which each run begins, and the one after its last, in rising order. The pixel at x
// and y has the number x * height + y.
using PixelRuns = std::vector<int32_t>;
using RunsView = std::span<const int32_t>;

bool HasPixel(RunsView runs, int64_t pixel);
int64_t PixelsIn(RunsView runs);
int64_t SharedPixels(RunsView a, RunsView b);
PixelRuns United(RunsView a, RunsView b);

// Calls visit(x, y), for an image of that height.
template <class Visit>
void ForEachPixel(RunsView runs, int height, Visit visit) {
  for (size_t i = 0; i < runs.size(); i += 2) {
    for (int32_t pixel = runs[i]; pixel < runs[i + 1]; ++pixel)
      visit(pixel / height, pixel % height);
  }
}

// From COCO's `counts`: the lengths of the gaps and the runs in turn. Nothing unless they add up to
// so many pixels.
std::optional<PixelRuns> RunsOfCounts(std::span<const int64_t> counts, int64_t pixels);
// The same from the string that stands for those lengths, and the way back.
std::optional<PixelRuns> RunsOfText(std::string_view text, int64_t pixels);
std::string TextOfRuns(RunsView runs, int64_t pixels);

// The pixels that pycocotools takes to be inside. The corners are x and y in turn.
PixelRuns RunsOfPolygon(std::span<const double> corners, int width, int height);

// The pixels of an image at which a square of logits, stretched bilinearly over `box`, is above 0.
PixelRuns Pasted(std::span<const float> logits, const Box& box, const Box& image);

// Those of each detection, from a detector's rows and the logits that it has for each row.
std::vector<PixelRuns> MasksIn(const Frame& frame, std::span<const Detection> found,
                               std::span<const float> rows, std::span<const float> logits);

// Where a model learns masks, they follow the annotations of a BoxLabel in memory: first the place
// at which each one's runs end, and then the runs.
void WriteMasksOf(BoxLabel& label, std::span<const PixelRuns> masks);
RunsView MaskOf(const BoxLabel& label, int64_t annotation);

}  // namespace octavo
