// The slow and plain counterparts of tuned.h.
#pragma once

#include "kernels/cuda/queue.h"

namespace octavo::gpu::definitions {

void BatchMatmul(CudaQueue& queue, const Call& call);
void ConvAccumulators(CudaQueue& queue, const Call& call);
void ConvRequantize(CudaQueue& queue, const Call& call);
void DepthwiseAccumulators(CudaQueue& queue, const Call& call);
void DepthwiseRequantize(CudaQueue& queue, const Call& call);
// These two take depthwise convolutions as well.
void ConvInputGradient(CudaQueue& queue, const Call& call);
void ConvWeightGradient(CudaQueue& queue, const Call& call);

void Requantize(CudaQueue& queue, const Call& call);
void CenterRequantize(CudaQueue& queue, const Call& call);
void AddRequantize(CudaQueue& queue, const Call& call);
void QuantizePixels(CudaQueue& queue, const Call& call);
void PassGradient(CudaQueue& queue, const Call& call);
void Unfold(CudaQueue& queue, const Call& call);

void MaxPool(CudaQueue& queue, const Call& call);
void MaxPoolGradient(CudaQueue& queue, const Call& call);

// These keep a check's large operands on the device.
void RepeatBytes(CudaQueue& queue, char* memory, int64_t period, int64_t bytes);
void CountDifferences(CudaQueue& queue, const char* a, const char* b, int64_t bytes,
                      int64_t* count);

}  // namespace octavo::gpu::definitions
