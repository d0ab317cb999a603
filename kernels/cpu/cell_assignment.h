// SimOTA, by which a detector without anchors gives each object the cells that already predict it
// best.
#pragma once

#include "base/boxes.h"

namespace octavo {

// Of one sample.
struct CellPredictions {
  const float *offsets, *objectness, *logits;
  int64_t classes;
};

struct CellTargets {
  int32_t* classes;  // Each cell's class, kBackground or kIgnored.
  float* offsets;    // Those of its object.
  float* ious;       // Of its predicted box with that object.
};

// `cells` are their anchors. Returns the sample's weight, which is one over the number of cells
// with an object.
float AssignCells(const BoxLabel& label, std::span<const Box> cells,
                  const CellPredictions& predictions, const CellTargets& targets);

}  // namespace octavo
