// embedding(indices, table[entries, C]) gives the entry of each index. constant(values) gives every
// sample the same values, such as a class token, in the shape of its attribute.
#include "graph/ops/ops.h"

namespace octavo {
namespace {

absl::StatusOr<Shape> EmbeddingShape(const Graph& g, const Node& node) {
  constexpr int64_t kMostEntries = 1 << 24;  // Indices reach the device as float32.
  Shape y = g.shape(node.inputs[0]);
  const Shape table = g.shape(node.inputs[1]);
  if (table.size() != 2 || table[0] > kMostEntries)
    return BadInput("its table of %s is no matrix of up to 2^24 rows.", ToString(table));
  if (y.size() >= kMaxRank) return BadInput("its indices have too many axes.");
  y.push_back(table[1]);
  return y;
}

ValueId LowerEmbedding(Lowering& to, const Node& node, const TensorType& output) {
  return to.graph.Cast(to.graph.Emit("embed", node.inputs, output.As(DType::kFloat32)), to.dtype);
}

Values EmbeddingGradient(const Backward& b) {
  return {kNone, b.graph.Emit("embed_gradient", {b.dy[0], b.node.inputs[0]}, b.GradientType(1))};
}

absl::StatusOr<Shape> ConstantShape(const Graph& g, const Node& node) {
  const Shape sample = node.attrs<ReshapeAttrs>().shape;
  if (!sample.empty() && std::ssize(sample) < kMaxRank && IsSane(sample) &&
      Elements(sample) == g.type(node.inputs[0]).elements())
    return Batched(1, sample);
  return BadInput("its values do not make %s.", ToString(sample));
}

ValueId LowerConstant(Lowering& to, const Node& node, const TensorType& output) {
  StepGraph& g = to.graph;
  const TensorType repeated = {DType::kFloat32, Batched(to.samples, SampleShape(output.shape))};
  return g.Cast(g.Emit("repeat_for_samples", {node.inputs[0], g.Context()}, repeated), to.dtype);
}

Values ConstantGradient(const Backward& b) {
  return {b.graph.Emit("column_sums", {b.dy[0]}, b.GradientType(0))};
}

}  // namespace

ValueId WithUnpickedValues(const StepGraph& step, ValueId x) {
  const bool is_picked = step.value(x).producer >= 0 && step.producer(x).op == "embed";
  return is_picked ? step.producer(x).inputs[1] : x;
}

void AddEmbeddingOps(OpTable& table) {
  table.ops["embedding"] = {.fixed = {{"weight", FixedInput::kWeights}},
                            .shape = EmbeddingShape,
                            .lower = LowerEmbedding,
                            .quant = QuantRule::kStored,
                            .takes_indices = true,
                            .takes_any_scales = true};
  table.ops["constant"] = {.activations = 0,
                           .fixed = {{"weight", FixedInput::kWeights}},
                           .attributes = AttributeNames<ReshapeAttrs>(),
                           .shape = ConstantShape,
                           .lower = LowerConstant,
                           .quant = QuantRule::kStored,
                           .takes_any_scales = true};
  table.gradients["embed"] = EmbeddingGradient;
  table.gradients["repeat_for_samples"] = ConstantGradient;
}

}  // namespace octavo
