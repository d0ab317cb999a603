// An imported detector that has a pb::BoxCoding has the outputs of anchors.h, but with as many raw
// values for a box as that says. It may have objectness beside several anchors.
#pragma once

#include "base/box_coding.h"
#include "base/status.h"
#include "graph/ir/model_graph.h"
#include "proto/checkpoint.pb.h"

namespace octavo {

inline int64_t AnchorsPerPlace(const pb::BoxCoding& coding) {
  return coding.levels().empty() ? 0 : coding.levels(0).shifts_size() / 4;
}

// Refuses a model that does not fit it, or has other classes. The message begins with a job key.
absl::Status CheckCodedDetector(const ModelGraph& model, const pb::BoxCoding& coding,
                                int64_t classes);

// Whether it says no more than that the model has cells, as YOLOX does.
bool IsThatOfCells(const pb::BoxCoding& coding, const ModelGraph& model);

CodingAttrs AttributesOf(const pb::BoxCoding& coding);

// By level, row, column and anchor, on the grids that `outputs` have in `graph`.
std::vector<CodedAnchor> CodedAnchors(const pb::BoxCoding& coding, const Graph& graph,
                                      const Values& outputs);

}  // namespace octavo
