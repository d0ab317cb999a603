#pragma once

#include "graph/op.h"

namespace octavo {

void AddBatchNormOps(OpTable& table);
void AddConvolutionOps(OpTable& table);
void AddCustomOps(OpTable& table);
void AddIntegerGradients(OpTable& table);
void AddLossGradients(OpTable& table);
void AddPointwiseOps(OpTable& table);
void AddPoolingOps(OpTable& table);
void AddShapingOps(OpTable& table);

// The shape of a window's output over images of shape `x`, with `channels` channels.
absl::StatusOr<Shape> WindowShape(const Shape& x, const Attributes& attributes, int64_t channels);

}  // namespace octavo
