// The ops of a detector of two stages. Regions are so many DetectionRows for each sample, padded
// with zeros. The layers between crop_regions and by_sample take each region for a sample.
//
//   propose(offsets and logits of each level)   The anchors' best boxes, whatever their class.
//   crop_regions(regions, levels)               A square of features for each region.
//   by_sample(x, regions)                       Each region's values as a row of its sample.
//   select_regions(offsets, logits, regions)    The detections that the regions are refined to.
//
// In training, the first gives regions that are sampled from its boxes and the true ones. Those
// with an object come first, and the last op gives the first few for the masks to learn from.
#pragma once

#include "base/boxes.h"
#include "graph/ir/model_graph.h"
#include "graph/ir/step_graph.h"

namespace octavo {

// A step trains if it has this input before the model is lowered.
inline constexpr char kTrueObjects[] = "labels";

// Of propose and select_regions, beside DetectionAttrs: the regions that they give.
struct RegionCountAttrs {
  int count = 0, in_training = 0;
  OCTAVO_ATTRIBUTES(count, in_training)
};

struct ProposalAttrs {
  std::vector<double> strides;  // Of each level.
  std::vector<double> shapes;   // By level and anchor of a place: a width and a height.
  OCTAVO_ATTRIBUTES(strides, shapes)
};

inline bool ChoosesRegions(const Node& node) {
  return node.op == "propose" || node.op == "select_regions";
}
// The first node of that op, or null.
const Node* FirstNodeOf(const ModelGraph& model, const std::string& op);
inline bool HasRegions(const ModelGraph& model) { return FirstNodeOf(model, "propose") != nullptr; }

// The anchors of a node of propose, on the grids that its inputs have in `graph`.
std::vector<AnchorLevel> LevelsOfProposals(const Graph& graph, const Node& propose);
inline std::vector<Box> AnchorsOfProposals(const Graph& graph, const Node& propose) {
  return AllAnchors(LevelsOfProposals(graph, propose));
}

// Anchors as the host's kernels take them.
template <class Anchor>
ValueId AnchorConstant(StepGraph& step, const std::vector<Anchor>& anchors) {
  return step.Constant(
      Tensor({DType::kInt32, {std::ssize(anchors), sizeof(Anchor) / 4}}, anchors.data()));
}

// For each kind of a level's outputs, those of all levels as one row for each sample.
Values JoinedLevels(StepGraph& step, const Values& outputs, size_t per_level);

}  // namespace octavo
