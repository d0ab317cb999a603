#include "kernels/cuda/backend.h"

#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <iterator>

#include "kernels/conv_check.h"
#include "kernels/cuda/device_kernels.h"
#include "kernels/cuda/engine_chooser.h"
#include "kernels/cuda/tuned/checked.h"
#include "kernels/tuned_shapes.h"

namespace octavo {
namespace {

class DeviceKernel final : public Kernel {
 public:
  DeviceKernel(KernelSpec spec, DeviceFunction function)
      : spec_(std::move(spec)), function_(std::move(function)) {}

  std::string provider() const override { return ConvPassOf(spec_) ? kPortableProvider : ""; }

  void Launch(Queue& any_queue, Operands operands) const override {
    auto& queue = static_cast<CudaQueue&>(any_queue);
    if (!std::exchange(checked_, true)) queue.Note(CheckOnDevice(operands));
    nvtxRangePushA(spec_.name.c_str());
    queue.StartLaunch();
    function_(queue, {spec_, operands});
    nvtxRangePop();
  }

 private:
  // A host pointer would end as an "illegal address" far from its cause.
  absl::Status CheckOnDevice(Operands operands) const {
    for (size_t i = 0, inputs = spec_.inputs.size(); i < operands.size(); ++i) {
      if ((i < inputs ? spec_.inputs[i] : spec_.outputs[i - inputs]).elements() == 0) continue;
      cudaPointerAttributes attributes = {};
      RETURN_IF_ERROR(
          CudaStatus(cudaPointerGetAttributes(&attributes, operands[i]), "checking an operand"));
      if (attributes.type == cudaMemoryTypeDevice) continue;
      return absl::InternalError(
          "The GPU kernel " + spec_.name +
          " was given host memory. This is a bug in octavo; please report it.");
    }
    return absl::OkStatus();
  }

  KernelSpec spec_;
  DeviceFunction function_;
  mutable bool checked_ = false;
};

class CudaBackend final : public Backend {
 public:
  absl::StatusOr<DeviceMemory> Allocate(int64_t bytes) override { return AllocateOnGpu(bytes); }

  std::shared_ptr<void> Pin(const void* host, int64_t bytes) override {
    const std::span<const char> pages = PagesToPin(host, bytes);
    void* memory = const_cast<char*>(pages.data());
    if (pages.empty()) return nullptr;
    if (cudaHostRegister(memory, pages.size(), cudaHostRegisterDefault) != cudaSuccess) {
      cudaGetLastError();  // Uploads are staged instead.
      return nullptr;
    }
    return {memory, [](void* pinned) {
              cudaDeviceSynchronize();
              cudaHostUnregister(pinned);
            }};
  }

  std::unique_ptr<Queue> NewQueue(QueueKind /*kind*/) override {
    return std::make_unique<CudaQueue>();
  }

  void Precompile(std::span<const KernelSpec> specs) override {
    std::vector<KernelSpec> convolutions;
    std::ranges::copy_if(specs, std::back_inserter(convolutions), WantsEngine);
    engines_.Precompile(convolutions);
  }

  absl::StatusOr<std::unique_ptr<Kernel>> NewKernel(const KernelSpec& spec) override {
    if (IsTuned(spec.name)) {
      ASSIGN_OR_RETURN(const CheckedKernels::Function function, tuned_.Find(spec));
      return std::make_unique<DeviceKernel>(spec, function);
    }
    if (WantsEngine(spec)) {
      ASSIGN_OR_RETURN(std::unique_ptr<Kernel> kernel, engines_.NewKernel(*this, spec));
      if (kernel != nullptr) return kernel;
    }
    KernelSpec own = WithoutEngine(spec);
    DeviceFunction function = FindDeviceKernel(own);
    if (function == nullptr)
      return absl::UnimplementedError("The GPU has no kernel '" + spec.name + "'.");
    return std::make_unique<DeviceKernel>(std::move(own), std::move(function));
  }

 private:
  EngineChooser engines_;
  CheckedKernels tuned_;
};

}  // namespace

std::unique_ptr<Backend> NewCudaBackend() { return std::make_unique<CudaBackend>(); }

}  // namespace octavo
