// The tuned kernels of the QAT step, for compute capability 8.0 and later. Their operands are in
// kernels/signature_table.cc, and definitions.cu says what they compute. The passes of
// placement/gpu/fusions.h put them into a step.
#pragma once

#include "kernels/cuda/queue.h"

namespace octavo::gpu {

// On tensor cores.
void BatchMatmul(CudaQueue& queue, const Call& call);  // Of real values or of quantized ones.
void ConvAccumulators(CudaQueue& queue, const Call& call);
void ConvRequantize(CudaQueue& queue, const Call& call);
void ConvInputGradient(CudaQueue& queue, const Call& call);
void ConvWeightGradient(CudaQueue& queue, const Call& call);

void DepthwiseAccumulators(CudaQueue& queue, const Call& call);
void DepthwiseRequantize(CudaQueue& queue, const Call& call);
void DepthwiseInputGradient(CudaQueue& queue, const Call& call);
void DepthwiseWeightGradient(CudaQueue& queue, const Call& call);

void Requantize(CudaQueue& queue, const Call& call);
void CenterRequantize(CudaQueue& queue, const Call& call);
void AddRequantize(CudaQueue& queue, const Call& call);
void QuantizePixels(CudaQueue& queue, const Call& call);
void PassGradient(CudaQueue& queue, const Call& call);
void Unfold(CudaQueue& queue, const Call& call);

void MaxPool(CudaQueue& queue, const Call& call);
void MaxPoolGradient(CudaQueue& queue, const Call& call);

}  // namespace octavo::gpu
