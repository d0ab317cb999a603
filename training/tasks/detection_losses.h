// A detector's loss for a sample is the sum over its anchors or cells, divided by the number that
// have an object. Each kind is here as a step's kernels, and on the host for scoring.
#pragma once

#include "base/boxes.h"
#include "graph/ir/step_graph.h"
#include "kernels/attribute_types.h"
#include "proto/job.pb.h"

namespace octavo {

// The layers of a step that hold a detector's host-only ops.
inline constexpr char kMatchingLayer[] = "matching", kSuppressionLayer[] = "suppression";

DetectionAttrs SettingsOf(const pb::Loss::Detection& loss);
ValueId AddBoxLabels(StepGraph& step, int64_t samples, const Shape& label);

// `rows` are the offsets, for cells the objectness, the logits, and the anchors. `matching` is the
// kernel that gives those anchors, or regions, their objects.
ValueId EmitAnchorLoss(StepGraph& step, const char* matching, const Values& rows, ValueId labels,
                       const DetectionAttrs& settings);
ValueId EmitCellLoss(StepGraph& step, const Values& rows, ValueId labels,
                     const DetectionAttrs& settings);
// The mean cross-entropy of the cells of those regions that have an object.
ValueId EmitMaskLoss(StepGraph& step, ValueId logits, ValueId regions, ValueId labels,
                     const DetectionAttrs& settings);

// What so many anchors or regions of one sample are to learn.
struct Matching {
  explicit Matching(size_t count) : classes(count), offsets(4 * count) {}
  double LossOf(std::span<const float> given_offsets, std::span<const float> logits,
                const DetectionAttrs& settings) const;

  std::vector<int32_t> classes;
  std::vector<float> offsets;
  float weight = 0;
};

// The same outputs of one sample, without the anchors.
using OutputRows = std::vector<std::vector<float>>;
OutputRows RowsOfLevels(std::span<const std::span<const float>> outputs, size_t per_level);
double AnchorLossOf(const OutputRows& rows, const BoxLabel& label, std::span<const Box> anchors,
                    const DetectionAttrs& settings);
double CellLossOf(const OutputRows& rows, const BoxLabel& label, std::span<const Box> anchors,
                  const DetectionAttrs& settings);

}  // namespace octavo
