#pragma once

#include "kernels/portable/activations.h"
#include "kernels/portable/convolution.h"
#include "kernels/portable/embedding.h"
#include "kernels/portable/functions.h"
#include "kernels/portable/int16.h"
#include "kernels/portable/integer_activations.h"
#include "kernels/portable/losses/cells.h"
#include "kernels/portable/losses/detection.h"
#include "kernels/portable/losses/distillation.h"
#include "kernels/portable/losses/losses.h"
#include "kernels/portable/losses/task_losses.h"
#include "kernels/portable/normalization.h"
#include "kernels/portable/pointwise.h"
#include "kernels/portable/pooling.h"
#include "kernels/portable/products.h"
#include "kernels/portable/quantization.h"
#include "kernels/portable/ranges.h"
#include "kernels/portable/rearrange.h"
#include "kernels/portable/regions.h"
#include "kernels/portable/requantize.h"
#include "kernels/portable/sensitivity.h"
#include "kernels/portable/softmax.h"
#include "kernels/portable/standardize.h"
#include "kernels/portable/strided.h"
#include "kernels/portable/update.h"
#include "kernels/portable/xnnpack.h"

namespace octavo::portable {

// Every portable kernel, compiled for the launcher L. Slow to build: call it in one file.
template <class L>
KernelTable<L> AllKernels() {
  KernelTable<L> table;
  AddActivationKernels(table);
  AddNormalizationKernels(table);
  AddCellKernels(table);
  AddConvolutionKernels(table);
  AddDetectionKernels(table);
  AddDistillationKernels(table);
  AddEmbeddingKernels(table);
  AddFunctionKernels(table);
  AddIntegerActivationKernels(table);
  AddInt16Kernels(table);
  AddLossKernels(table);
  AddPointwiseKernels(table);
  AddPoolingKernels(table);
  AddProductKernels(table);
  AddQuantizationKernels(table);
  AddRangeKernels(table);
  AddRearrangeKernels(table);
  AddRegionKernels(table);
  AddRequantizeKernels(table);
  AddSensitivityKernels(table);
  AddSoftmaxKernels(table);
  AddStandardizeKernels(table);
  AddStridedKernels(table);
  AddTaskLossKernels(table);
  AddUpdateKernels(table);
  AddXnnpackKernels(table);
  return table;
}

}  // namespace octavo::portable
