// A detector's outputs are pairs of images, one pair for each level of detail. At each place, the
// first has four offsets for each anchor, and the second a logit for each anchor and class.
// A detector without anchors, such as YOLOX, has a logit of objectness between the two. Each of its
// places is a cell, which counts here as one anchor of a stride's size around the cell's corner.
#pragma once

#include <array>

#include "base/boxes.h"
#include "base/status.h"
#include "graph/ir/model_graph.h"
#include "proto/job.pb.h"

namespace octavo {

// 2, or 3 for a detector without anchors.
size_t OutputsPerLevel(const ModelGraph& model);
inline bool HasCells(const ModelGraph& model) { return OutputsPerLevel(model) == 3; }

// The job's, with the defaults of its zoo model.
pb::Model::Anchors AnchorsOf(const pb::Model& spec);

int64_t AnchorsPerPlace(const pb::Model::Anchors& spec);
// The width and the height of each, on a level of that size.
std::vector<std::array<double, 2>> ShapesOfAnchors(const pb::Model::Anchors& spec, double size);

inline bool SameAnchors(const pb::JobSpec& a, const pb::JobSpec& b) {
  return AnchorsOf(a.model()).SerializeAsString() == AnchorsOf(b.model()).SerializeAsString();
}

// Refuses a model that is no detector of so many classes. The message begins with a job key.
absl::Status CheckDetector(const ModelGraph& model, const pb::Model::Anchors& spec,
                           int64_t classes);

std::vector<AnchorLevel> AnchorLevels(const ModelGraph& model, const pb::Model::Anchors& spec);

// Refuses a model with a layer that pads a crop otherwise than the model's input, which moves the
// places of all that follows against the anchors.
absl::Status CheckBoxesStayInPlace(const ModelGraph& model, const ModelGraph& on_crops);

}  // namespace octavo
