#include "kernels/cpu/cpu_backend.h"

#include "base/text.h"
#include "kernels/conv_check.h"
#include "kernels/cpu/anchor_ops.h"
#include "kernels/cpu/avx512/avx512.h"
#include "kernels/cpu/batch_matmul.h"
#include "kernels/cpu/cpu_queue.h"
#include "kernels/cpu/fast_conv.h"
#include "kernels/cpu/launcher.h"
#include "kernels/cpu/region_crops.h"
#include "kernels/cpu/region_matching.h"
#include "kernels/cpu/sparse_conv.h"
#include "kernels/cpu/suppression.h"
#include "kernels/plugins.h"

namespace octavo {
namespace {

class PortableKernel final : public Kernel {
 public:
  PortableKernel(KernelSpec spec, KernelTable<CpuLauncher>::Function function, CpuFeatures cpu)
      : spec_(std::move(spec)), function_(function), cpu_(cpu) {}

  std::string provider() const override { return ConvPassOf(spec_) ? kPortableProvider : ""; }

  void Launch(Queue& queue, Operands operands) const override {
    CpuLauncher launcher(cpu_, static_cast<CpuQueue&>(queue).pool());
    function_(launcher, {spec_, operands});
  }

 private:
  KernelSpec spec_;
  KernelTable<CpuLauncher>::Function function_;
  CpuFeatures cpu_;
};

class CpuBackend final : public Backend {
 public:
  CpuBackend(ThreadPool* pool, bool fast) : pool_(pool), fast_(fast) {}

  absl::StatusOr<DeviceMemory> Allocate(int64_t bytes) override {
    try {
      return AllocateAligned(bytes);
    } catch (const std::bad_alloc&) {
      return NotRetryable("Out of memory for a block of %s. Lower train.micro_batch or --threads.",
                          ByteSize(bytes));
    }
  }

  std::unique_ptr<Queue> NewQueue(QueueKind kind) override {
    return std::make_unique<CpuQueue>(kind == QueueKind::kMain ? pool_ : nullptr);
  }

  absl::StatusOr<std::unique_ptr<Kernel>> NewKernel(const KernelSpec& spec) override {
    if (auto custom = NewCustomKernel(spec)) return custom;
    if (auto kernel = NewAnchorKernel(spec)) return kernel;
    if (auto kernel = NewRegionMatching(spec)) return kernel;
    if (auto kernel = NewSuppression(spec)) return kernel;
    if (spec.name == "conv+requantize") return NewAvx512ConvRequantize(spec);
    if (spec.name == "int8_backward") return NewAvx512Int8Backward(spec);
    if (spec.name == "depthwise_backward") return NewAvx512DepthwiseBackward(spec);
    const auto function = FindPortableKernel(spec);
    if (function == nullptr) {
      return absl::UnimplementedError(absl::StrFormat("The CPU has no kernel '%s' for %s.",
                                                      spec.name, DTypeName(spec.inputs[0].dtype)));
    }
    if (fast_) {
      if (auto kernel = NewBatchMatmul(spec)) return kernel;
      if (auto kernel = NewRegionCrops(spec)) return kernel;
      if (auto kernel = convolutions_.NewKernel(*this, spec)) {
        return SkippingZeros(*ConvPassOf(spec), spec, std::move(kernel));
      }
    }
    if (fast_ && ThisCpu().avx512 && ThisCpu().vnni) {
      if (auto kernel = NewAvx512Requantization(spec)) return kernel;
    }
    if (fast_ && ThisCpu().bf16) {
      if (auto kernel = NewAvx512Pooling(spec)) return kernel;
    }
    return std::make_unique<PortableKernel>(spec, function, fast_ ? ThisCpu() : CpuFeatures());
  }

 private:
  ThreadPool* pool_;
  bool fast_;
  FastConvolutions convolutions_;
};

}  // namespace

std::unique_ptr<Backend> NewCpuBackend(ThreadPool* pool, CpuKernels kernels) {
  return std::make_unique<CpuBackend>(pool, kernels == CpuKernels::kFast);
}

}  // namespace octavo
