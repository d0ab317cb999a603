// What each anchor or cell of a detector is to learn. It is a search, which runs on the host alone.
#pragma once

#include <memory>

#include "base/boxes.h"
#include "kernels/backend.h"

namespace octavo {

// Writes each anchor's class, kBackground or kIgnored, and the offsets of its object. Returns the
// sample's weight, which is one over the number of anchors with an object.
float MatchAnchors(const BoxLabel& label, std::span<const Box> anchors,
                   const DetectionAttrs& settings, int32_t* classes, float* offsets);

// For proposals, to which all objects are alike.
void AsOneClass(std::span<int32_t> classes);

inline bool IsAnchorOp(const std::string& name) {
  return name == "match_anchors" || name == "assign_cells" || name == "match_objects";
}

// Null unless `spec` is one of these, whose anchors are Boxes:
//   "match_anchors": labels, anchors -> classes[N, A], weights[N], offsets[N, A * 4]
//   "match_objects": the same, as if all objects were of the class 0
//   "assign_cells": labels, offsets, objectness[N, A], logits, anchors -> the same as
//                   "match_anchors", and ious[N, A]
std::unique_ptr<Kernel> NewAnchorKernel(const KernelSpec& spec);

}  // namespace octavo
