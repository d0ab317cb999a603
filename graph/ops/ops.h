#pragma once

#include "graph/ops/op.h"

namespace octavo {

void AddActivationOps(OpTable& table);
void AddNormalizationOps(OpTable& table);
void AddBinaryOps(OpTable& table);
void AddConvolutionOps(OpTable& table);
void AddCustomOps(OpTable& table);
void AddEmbeddingOps(OpTable& table);
void AddFunctionOps(OpTable& table);
void AddIntegerGradients(OpTable& table);
void AddLossGradients(OpTable& table);
void AddPointwiseOps(OpTable& table);
void AddPoolingOps(OpTable& table);
void AddProductOps(OpTable& table);
void AddRegionOps(OpTable& table);
void AddResizeOps(OpTable& table);
void AddRowGradients(OpTable& table);
void AddShapingOps(OpTable& table);
void AddSoftmaxOps(OpTable& table);
void AddStandardizingOps(OpTable& table);
void AddTransposedConvOps(OpTable& table);

inline absl::StatusOr<Shape> SameShape(const Graph& g, const Node& node) {
  return g.shape(node.inputs[0]);
}
absl::Status CheckIsImage(const Shape& x);
// Emits the kernel softmax or l2_normalize on float32 values.
ValueId OverRows(StepGraph& graph, const std::string& kernel, ValueId x,
                 Attributes attributes = {});
// The lowering and the gradient rule of the ops of those names.
ValueId LowerRowFunction(Lowering& to, const Node& node, const TensorType& output);
Values RowFunctionGradient(const Backward& b);
// For decompositions: adds x * factor + shift, with the same two for all channels.
ValueId ScaledAlike(ModelGraph& model, ValueId x, double factor, double shift);

absl::Status CheckWindow(const WindowAttrs& attrs);
// The shape of a window's output over images of shape `x`, with `channels` channels.
absl::StatusOr<Shape> WindowShape(const Shape& x, const WindowAttrs& attrs, int64_t channels);

}  // namespace octavo
