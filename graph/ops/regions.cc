#include "graph/ops/regions.h"

#include "graph/ops/ops.h"

namespace octavo {
namespace {

absl::Status CheckAreRegions(const Shape& shape) {
  if (shape.size() == 3 && shape[2] == DetectionRow::kFloats) return absl::OkStatus();
  return BadInput("it takes regions, and has %s.", ToString(SampleShape(shape)));
}

absl::StatusOr<Shape> ChosenShape(int64_t samples, const Node& node) {
  const auto [count, in_training] = node.attrs<RegionCountAttrs>();
  if (count < 1 || in_training < 1) return BadInput("it gives no regions.");
  return Shape{samples, count, DetectionRow::kFloats};
}

absl::StatusOr<Shape> ProposalsShape(const Graph& g, const Node& node) {
  const auto [strides, shapes] = node.attrs<ProposalAttrs>();
  const auto anchors = static_cast<int64_t>(shapes.size() / node.inputs.size());
  if (node.inputs.size() != 2 * strides.size() || shapes.size() % node.inputs.size() != 0)
    return BadInput("it needs a stride and anchors for each pair of inputs.");
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Shape x = g.shape(node.inputs[i]), offsets = g.shape(node.inputs[i - i % 2]);
    RETURN_IF_ERROR(CheckIsImage(x));
    if (x !=
        Shape{g.shape(node.inputs[0])[0], offsets[1], offsets[2], anchors * (i % 2 == 0 ? 4 : 1)})
      return BadInput("its input of %s does not fit its anchors.", ToString(SampleShape(x)));
  }
  return ChosenShape(g.shape(node.inputs[0])[0], node);
}

Values InFloat32(StepGraph& step, Values values) {
  for (ValueId& x : values) x = step.Cast(x, DType::kFloat32);
  return values;
}

// A step may hold a model twice, as with a teacher. The second then takes the regions of the first,
// so that their outputs can be compared.
ValueId OnceInStep(StepGraph& step, const Node& node, const std::function<ValueId()>& emit) {
  const std::string name = "the regions of " + node.op;
  if (step.Find(name) == kNone) step.SetName(emit(), name);
  return step.Find(name);
}

TensorType InTraining(const Node& node, const TensorType& output) {
  return {DType::kFloat32,
          {output.shape[0], node.attrs<RegionCountAttrs>().in_training, DetectionRow::kFloats}};
}

ValueId LowerPropose(Lowering& to, const Node& node, const TensorType& output) {
  StepGraph& g = to.graph;
  return OnceInStep(g, node, [&] {
    Values inputs = JoinedLevels(g, InFloat32(g, node.inputs), 2);
    inputs.push_back(AnchorConstant(g, AnchorsOfProposals(g, node)));
    const auto settings = node.attrs<DetectionAttrs>();
    const ValueId proposals = g.Emit("suppress", inputs, output.As(DType::kFloat32), settings);
    if (g.Find(kTrueObjects) == kNone) return proposals;
    return g.Emit("sample_regions", {g.Find(kTrueObjects), proposals, g.Context()},
                  InTraining(node, output), settings);
  });
}

absl::StatusOr<Shape> SelectedShape(const Graph& g, const Node& node) {
  const Shape regions = g.shape(node.inputs[2]), logits = g.shape(node.inputs[1]);
  RETURN_IF_ERROR(CheckAreRegions(regions));
  if (g.shape(node.inputs[0]) != Shape{regions[0], regions[1], 4} ||
      logits != Shape{regions[0], regions[1], logits.back()})
    return BadInput("it needs four offsets and a row of logits for each region.");
  return ChosenShape(regions[0], node);
}

ValueId LowerSelect(Lowering& to, const Node& node, const TensorType& output) {
  StepGraph& g = to.graph;
  return OnceInStep(g, node, [&] {
    if (g.Find(kTrueObjects) == kNone)
      return g.Emit("suppress_regions", InFloat32(g, node.inputs), output.As(DType::kFloat32),
                    node.attrs<DetectionAttrs>());
    const Shape sampled = g.shape(node.inputs[2]);
    Shape first = InTraining(node, output).shape;
    first[1] = std::min(first[1], sampled[1]);
    const ValueId rows = g.View(node.inputs[2], {sampled[0], sampled[1] * sampled[2]});
    return g.View(g.EmitMove("slice", {rows}, {first[0], first[1] * first[2]}), first);
  });
}

absl::StatusOr<Shape> CropsShape(const Graph& g, const Node& node) {
  const auto [size, strides, sides] = node.attrs<CropAttrs>();
  const Shape regions = g.shape(node.inputs[0]);
  RETURN_IF_ERROR(CheckAreRegions(regions));
  if (size < 1 || strides.size() != node.inputs.size() - 1 || strides.size() != sides.size() + 1 ||
      std::ssize(strides) > CropAttrs::kMostLevels)
    return BadInput("it needs a size, and up to %d levels with their strides and sides.",
                    CropAttrs::kMostLevels);
  const int64_t channels = g.type(node.inputs[1]).columns();
  for (size_t i = 1; i < node.inputs.size(); ++i) {
    const Shape level = g.shape(node.inputs[i]);
    RETURN_IF_ERROR(CheckIsImage(level));
    if (level[0] != regions[0] || level[3] != channels)
      return BadInput("its levels differ in their channels.");
  }
  return Shape{regions[0] * regions[1], size, size, channels};
}

ValueId LowerCrops(Lowering& to, const Node& node, const TensorType& output) {
  StepGraph& g = to.graph;
  const DType dtype = g.type(node.inputs[1]).dtype;
  return g.Cast(
      g.Emit(node.op, InFloat32(g, node.inputs), output.As(DType::kFloat32), node.attributes),
      dtype);
}

Values CropsGradient(const Backward& b) {
  Values gradients = {kNone};
  for (int i = 1; i < std::ssize(b.node.inputs); ++i)
    gradients.push_back(b.graph.Emit("crop_regions_gradient", {b.node.inputs[0], b.dy[0]},
                                     b.GradientType(i), b.node.attributes.With(LevelAttrs{i - 1})));
  return gradients;
}

absl::StatusOr<Shape> BySampleShape(const Graph& g, const Node& node) {
  const Shape x = g.shape(node.inputs[0]), regions = g.shape(node.inputs[1]);
  RETURN_IF_ERROR(CheckAreRegions(regions));
  if (x[0] != regions[0] * regions[1]) return BadInput("its input is not of those regions.");
  return Shape{regions[0], regions[1], Elements(SampleShape(x))};
}

}  // namespace

const Node* FirstNodeOf(const ModelGraph& model, const std::string& op) {
  const auto node = std::ranges::find(model.nodes(), op, &Node::op);
  return node == model.nodes().end() ? nullptr : &*node;
}

std::vector<AnchorLevel> LevelsOfProposals(const Graph& graph, const Node& propose) {
  const auto [strides, shapes] = propose.attrs<ProposalAttrs>();
  std::vector<AnchorLevel> levels;
  for (size_t i = 0, next = 0; i < strides.size(); ++i) {
    const Shape logits = graph.shape(propose.inputs[2 * i + 1]);
    levels.push_back({logits[1], logits[2], strides[i], strides[i]});
    for (int64_t anchor = 0; anchor < logits[3]; ++anchor, next += 2)
      levels.back().shapes.push_back({shapes[next], shapes[next + 1]});
  }
  return levels;
}

Values JoinedLevels(StepGraph& step, const Values& outputs, size_t per_level) {
  const int64_t samples = step.shape(outputs[0])[0];
  Values kinds;
  for (size_t kind = 0; kind < per_level; ++kind) {
    Values rows;
    int64_t width = 0;
    for (size_t i = kind; i < outputs.size(); i += per_level) {
      rows.push_back(
          step.View(outputs[i], {samples, Elements(SampleShape(step.shape(outputs[i])))}));
      width += step.type(rows.back()).columns();
    }
    kinds.push_back(rows.size() == 1
                        ? rows[0]
                        : step.Emit("concat", rows, {DType::kFloat32, {samples, width}}));
  }
  return kinds;
}

void AddRegionOps(OpTable& table) {
  table.ops["propose"] = {
      .activations = OpDef::kAnyNumber,
      .attributes = AttributeNames<ProposalAttrs, RegionCountAttrs, DetectionAttrs>(),
      .shape = ProposalsShape,
      .lower = LowerPropose,
      .quant = QuantRule::kOnRegions};
  table.ops["select_regions"] = {.activations = 3,
                                 .attributes = AttributeNames<RegionCountAttrs, DetectionAttrs>(),
                                 .shape = SelectedShape,
                                 .lower = LowerSelect,
                                 .quant = QuantRule::kOnRegions};
  table.ops["crop_regions"] = {.activations = OpDef::kAnyNumber,
                               .attributes = AttributeNames<CropAttrs>(),
                               .shape = CropsShape,
                               .lower = LowerCrops,
                               .quant = QuantRule::kOnRegions};
  table.ops["by_sample"] = {
      .activations = 2,
      .shape = BySampleShape,
      .lower = [](Lowering& to, const Node& node,
                  const TensorType& output) { return to.graph.View(node.inputs[0], output.shape); },
      .quant = QuantRule::kOnRegions};
  table.gradients["crop_regions"] = CropsGradient;
  for (const char* choice : {"suppress", "suppress_regions", "sample_regions"})
    table.gradients[choice] = [](const Backward&) { return Values(); };
}

}  // namespace octavo
