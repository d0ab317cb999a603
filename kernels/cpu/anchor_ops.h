// The parts of detection that search and sort, and so run on the host alone.
#pragma once

#include <memory>

#include "base/boxes.h"
#include "kernels/backend.h"

namespace octavo {

// Writes each anchor's class, kBackground or kIgnored, and the offsets of its object. Returns the
// sample's weight, which is one over the number of anchors with an object.
float MatchAnchors(const BoxLabel& label, std::span<const Box> anchors,
                   const DetectionAttrs& settings, int32_t* classes, float* offsets);

inline bool IsAnchorOp(const std::string& name) {
  return name == "match_anchors" || name == "assign_cells" || name.starts_with("suppress");
}

// Null unless `spec` is one of these, whose anchors are Boxes:
//   "match_anchors": labels, anchors -> classes[N, A], weights[N], offsets[N, A * 4]
//   "suppress": offsets[N, A * 4], logits[N, A * C], anchors -> DetectionRows
//   "assign_cells": labels, offsets, objectness[N, A], logits, anchors -> the same as
//                   "match_anchors", and ious[N, A]
//   "suppress_cells": offsets, objectness, logits, anchors -> DetectionRows
std::unique_ptr<Kernel> NewAnchorKernel(const KernelSpec& spec);

}  // namespace octavo
