// Kernels for CPUs with AVX-512 and VNNI, and for their bf16 values with bf16 too. They read and
// write our own layouts, and mask the end of a row where a compiler would finish it one value at a
// time.

#pragma once

#include <memory>

#include "kernels/backend.h"
#include "kernels/portable/convolution.h"

namespace octavo {

// A convolution without groups: "conv_accumulators", or in bf16 "conv" or "conv_input_gradient".
std::unique_ptr<Kernel> NewAvx512Products(ConvPass pass, const KernelSpec& spec);

// Its "conv_weight_gradient" in bf16.
std::unique_ptr<Kernel> NewAvx512WeightGradient(const ConvShape& shape);

// Any pass of a depthwise convolution in bf16.
std::unique_ptr<Kernel> NewAvx512Depthwise(ConvPass pass, const ConvShape& shape);

// The fused kernels of placement/cpu_fusions.h.
std::unique_ptr<Kernel> NewAvx512ConvRequantize(const KernelSpec& spec);
std::unique_ptr<Kernel> NewAvx512Int8Backward(const KernelSpec& spec);
std::unique_ptr<Kernel> NewAvx512DepthwiseBackward(const KernelSpec& spec);

// These give the bits of the portable kernel that `spec` names, or are null.
std::unique_ptr<Kernel> NewAvx512Requantization(const KernelSpec& spec);
std::unique_ptr<Kernel> NewAvx512Pooling(const KernelSpec& spec);

}  // namespace octavo
