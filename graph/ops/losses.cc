#include "graph/ops/losses.h"

#include <numeric>

#include "graph/ops/ops.h"

namespace octavo {
namespace {

Values CrossEntropyGradient(const Backward& b) {
  const Node& node = b.node;
  return {b.graph.Emit("cross_entropy_gradient",
                       {node.inputs[0], node.inputs[1], node.outputs[1], b.dy[0]},
                       b.GradientType(0), node.attributes)};
}

// For a loss whose gradient kernel is named after it, and takes its inputs.
Values PlainLossGradient(const Backward& b) {
  Values inputs = b.node.inputs;
  inputs.push_back(b.dy[0]);
  return {b.graph.Emit(b.node.op + "_gradient", inputs, b.GradientType(0), b.node.attributes)};
}

ValueId Times(StepGraph& graph, ValueId x, double factor) {
  const auto each = [&](double value) {
    return graph.Constant(
        FloatVector(std::vector(graph.type(x).columns(), static_cast<float>(value))));
  };
  return graph.Emit("affine", {x, each(factor), each(0)}, graph.type(x));
}

// For a kernel whose gradient takes its other inputs and its second output.
Values SummaryGradient(const Backward& b) {
  Values inputs = b.node.inputs;
  inputs[0] = b.dy[0];
  inputs.push_back(b.node.outputs[1]);
  return {b.graph.Emit(b.node.op + "_gradient", inputs, b.GradientType(0))};
}

Values WeighGradient(const Backward& b) {
  return {b.graph.Emit("weigh", {b.dy[0], b.node.inputs[1], b.node.inputs[2]}, b.GradientType(0))};
}

}  // namespace

ValueId CrossEntropy(StepGraph& graph, ValueId logits, ValueId labels, double smoothing) {
  const TensorType each = Floats(graph.type(logits).rows());
  return graph.EmitAll("cross_entropy", {logits, labels}, {each, each},
                       CrossEntropyAttrs{smoothing})[0];
}

ValueId BinaryCrossEntropy(StepGraph& graph, ValueId logits, ValueId labels) {
  return graph.Emit("binary_cross_entropy", {logits, labels}, Floats(graph.type(logits).rows()));
}

ValueId SquaredError(StepGraph& graph, ValueId values, ValueId labels) {
  return graph.Emit("squared_error", {values, labels}, graph.type(labels));
}

ValueId WeighLosses(StepGraph& graph, ValueId losses, ValueId labels,
                    const std::vector<float>& weights) {
  if (weights.empty()) return losses;
  return graph.Emit("weigh", {losses, labels, graph.Constant(FloatVector(weights))},
                    graph.type(losses));
}

ValueId LabelledMean(StepGraph& graph, ValueId losses, ValueId labels) {
  const TensorType each = Floats(graph.shape(labels)[0]);
  return graph.EmitAll("labelled_mean", {losses, labels}, {each, each})[0];
}

ValueId Dice(StepGraph& graph, ValueId logits, ValueId labels, std::vector<float> weights) {
  const Shape shape = graph.shape(logits);
  weights.resize(shape.back(), 1);
  const float total = std::accumulate(weights.begin(), weights.end(), 1e-30F);
  for (float& weight : weights) weight /= total;
  return graph.EmitAll(
      "dice", {OverRows(graph, "softmax", logits), labels, graph.Constant(FloatVector(weights))},
      {Floats(shape[0]), {DType::kFloat32, {shape[0], shape.back(), 2}}})[0];
}

ValueId Cosines(StepGraph& graph, ValueId embeddings, ValueId centres) {
  return graph.Emit(
      "conv",
      {OverRows(graph, "l2_normalize", embeddings), OverRows(graph, "l2_normalize", centres)},
      {DType::kFloat32, {graph.shape(embeddings)[0], graph.shape(centres)[0]}},
      WindowAttrs{.kernel = {1, 1}});
}

ValueId AddMargin(StepGraph& graph, ValueId cosines, ValueId labels, double margin, double scale) {
  return graph.Emit("add_margin", {cosines, labels}, graph.type(cosines),
                    MarginAttrs{margin, scale});
}

ValueId SoftDivergence(StepGraph& graph, ValueId logits, ValueId taught, double temperature) {
  Values inputs = {Times(graph, logits, 1 / temperature), Times(graph, taught, 1 / temperature)};
  for (int i = 0; i < 2; ++i)
    inputs.push_back(graph.producer(OverRows(graph, "softmax", inputs[i])).outputs[1]);
  return Times(graph, graph.Emit("kullback_leibler", inputs, Floats(graph.shape(logits)[0])),
               temperature * temperature);
}

ValueId SquaredDistance(StepGraph& graph, ValueId values, ValueId taught) {
  return graph.Emit("squared_distance", {values, taught}, Floats(graph.shape(values)[0]));
}

ValueId SigmoidCrossEntropy(StepGraph& graph, ValueId logits, ValueId wanted) {
  return graph.Emit("sigmoid_cross_entropy", {logits, wanted}, Floats(graph.shape(logits)[0]));
}

ValueId ScaleLosses(StepGraph& graph, ValueId losses, double factor) {
  return factor == 1 ? losses : Times(graph, losses, factor);
}

ValueId MixLosses(StepGraph& graph, ValueId a, ValueId b, double share) {
  return graph.Emit("add", {Times(graph, a, 1 - share), Times(graph, b, share)}, graph.type(a));
}

void AddLossGradients(OpTable& table) {
  table.gradients["kullback_leibler"] = table.gradients["squared_distance"] = PlainLossGradient;
  table.gradients["add_margin"] = table.gradients["sigmoid_cross_entropy"] = PlainLossGradient;
  table.gradients["focal_loss"] = table.gradients["box_loss"] = PlainLossGradient;
  for (const char* loss : {"objectness_loss", "cell_class_loss", "cell_box_loss"})
    table.gradients[loss] = PlainLossGradient;
  table.gradients["labelled_mean"] = table.gradients["dice"] = SummaryGradient;
  table.gradients["cross_entropy"] = CrossEntropyGradient;
  table.gradients["binary_cross_entropy"] = table.gradients["squared_error"] = PlainLossGradient;
  table.gradients["weigh"] = WeighGradient;
}

}  // namespace octavo
