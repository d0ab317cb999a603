// A detector's outputs are pairs of images, one pair for each level of detail. At each place, the
// first has four offsets for each anchor, and the second a logit for each anchor and class.
#pragma once

#include <array>

#include "base/boxes.h"
#include "base/status.h"
#include "graph/ir/model_graph.h"
#include "proto/job.pb.h"

namespace octavo {

// The anchors of one pair of outputs.
struct AnchorLevel {
  int64_t rows, columns;
  double row_stride, column_stride;           // In the input's pixels.
  std::vector<std::array<double, 2>> shapes;  // The width and height of each anchor of a place.
};

int64_t AnchorsPerPlace(const pb::Model::Anchors& spec);

inline bool SameAnchors(const pb::JobSpec& a, const pb::JobSpec& b) {
  return a.model().anchors().SerializeAsString() == b.model().anchors().SerializeAsString();
}

// Refuses a model that is no detector of so many classes. The message begins with a job key.
absl::Status CheckDetector(const ModelGraph& model, const pb::Model::Anchors& spec,
                           int64_t classes);

std::vector<AnchorLevel> AnchorLevels(const ModelGraph& model, const pb::Model::Anchors& spec);

// The first that pads a crop otherwise than the model's input, which moves the places of all that
// follows against the anchors. Empty if none does.
std::string LayerThatShifts(const ModelGraph& model, const ModelGraph& on_crops);

// By level, row, column and shape, like the outputs' values.
std::vector<Box> AllAnchors(const std::vector<AnchorLevel>& levels);

}  // namespace octavo
