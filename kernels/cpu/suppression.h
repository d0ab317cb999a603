// From a detector's raw outputs to its best boxes. It sorts, and so runs on the host alone.
#pragma once

#include <memory>

#include "kernels/backend.h"

namespace octavo {

inline bool IsSuppression(const std::string& name) { return name.starts_with("suppress"); }

// Null unless `spec` is one of these, which give DetectionRows:
//   "suppress": offsets[N, A * 4], logits[N, A * C], anchors
//   "suppress_cells": offsets, objectness[N, A], logits, anchors
//   "suppress_regions": offsets, logits, and for anchors each sample's own DetectionRows
// The anchors of the first two are Boxes, or CodedAnchors if they have CodingAttrs.
std::unique_ptr<Kernel> NewSuppression(const KernelSpec& spec);

}  // namespace octavo
