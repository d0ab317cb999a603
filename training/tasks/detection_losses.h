// A detector's loss for a sample is the sum over its anchors or cells, divided by the number that
// have an object. Each kind is here as a step's kernels, and on the host for scoring.
#pragma once

#include "base/boxes.h"
#include "graph/ir/step_graph.h"
#include "kernels/attribute_types.h"

namespace octavo {

// The layers of a step that hold a detector's host-only ops.
inline constexpr char kMatchingLayer[] = "matching", kSuppressionLayer[] = "suppression";

// `rows` are the offsets, for cells the objectness, the logits, and the anchors.
ValueId EmitAnchorLoss(StepGraph& step, const Values& rows, ValueId labels,
                       const DetectionAttrs& settings);
ValueId EmitCellLoss(StepGraph& step, const Values& rows, ValueId labels,
                     const DetectionAttrs& settings);

// The same outputs of one sample, without the anchors.
using OutputRows = std::vector<std::vector<float>>;
double AnchorLossOf(const OutputRows& rows, const BoxLabel& label, std::span<const Box> anchors,
                    const DetectionAttrs& settings);
double CellLossOf(const OutputRows& rows, const BoxLabel& label, std::span<const Box> anchors,
                  const DetectionAttrs& settings);

}  // namespace octavo
