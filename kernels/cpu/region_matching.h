// What the second stage of a detector is to learn from each of an image's regions. These search
// among boxes, and so run on the host alone.
#pragma once

#include <memory>

#include "base/boxes.h"
#include "kernels/backend.h"

namespace octavo {

// As MatchAnchors, with regions for anchors.
float MatchRegions(const BoxLabel& label, std::span<const DetectionRow> regions,
                   const DetectionAttrs& settings, int32_t* classes, float* offsets);

// For each cell of a square over each region: 0 inside its object's mask, kBackground outside, and
// kIgnored if it has no object. Returns one over the number of cells that are not ignored.
float MatchMasks(const BoxLabel& label, std::span<const DetectionRow> regions,
                 const DetectionAttrs& settings, std::span<int32_t> cells);

inline bool IsRegionMatching(const std::string& name) {
  return name == "sample_regions" || name == "match_regions" || name == "match_masks";
}

// Null unless `spec` is one of these, whose regions are DetectionRows:
//   "sample_regions": labels, proposals, context -> regions, of which those with an object come
//                     first, and are at most half
//   "match_regions": labels, regions -> classes[N, R], weights[N], offsets[N, R * 4]
//   "match_masks": labels, regions -> cells[N, R * side * side], weights[N]
std::unique_ptr<Kernel> NewRegionMatching(const KernelSpec& spec);

}  // namespace octavo
