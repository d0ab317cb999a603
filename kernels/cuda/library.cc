#include <nccl.h>

#include "absl/strings/escaping.h"
#include "kernels/cuda/backend.h"
#include "kernels/cuda/engine.h"
#include "kernels/cuda/nccl_collective.h"
#include "kernels/gpu_library.h"

namespace octavo {
namespace {

class CudaLibrary final : public GpuLibrary {
 public:
  std::string LoadParts() override { return LoadEngineLibraries(); }

  GpuVersions Versions() const override {
    GpuVersions versions = {
        .runtime = CUDART_VERSION, .nccl = NcclVersion(), .nccl_built = NCCL_VERSION_CODE};
    cudaDriverGetVersion(&versions.driver);
    AddEngineVersions(versions);
    return versions;
  }

  absl::StatusOr<std::vector<Gpu>> Gpus() const override {
    int count = 0;
    const cudaError_t error = cudaGetDeviceCount(&count);
    if (error == cudaErrorNoDevice) return std::vector<Gpu>();
    if (error != cudaSuccess) {
      return BadInput("The NVIDIA driver does not start (CUDA error %d: %s). %s",
                      static_cast<int>(error), cudaGetErrorString(error),
                      error == cudaErrorStubLibrary
                          ? "Take CUDA's stubs folder out of LD_LIBRARY_PATH."
                          : "See what nvidia-smi says; after a driver update, reboot.");
    }
    std::vector<Gpu> gpus;
    for (int index = 0; index < count; ++index) {
      cudaDeviceProp p = {};
      RETURN_IF_ERROR(CudaStatus(cudaGetDeviceProperties(&p, index), "listing GPUs"));
      gpus.push_back({index, absl::BytesToHexString({p.uuid.bytes, sizeof p.uuid.bytes}), p.name,
                      static_cast<int64_t>(p.totalGlobalMem), 10 * p.major + p.minor});
    }
    return gpus;
  }

  absl::StatusOr<std::unique_ptr<Backend>> NewBackend(const Gpu& gpu) override {
    RETURN_IF_ERROR(CudaStatus(cudaSetDevice(gpu.index), "opening the GPU"));
    return NewCudaBackend();
  }

  absl::StatusOr<int64_t> FreeBytes() const override {
    size_t free = 0, total = 0;
    RETURN_IF_ERROR(CudaStatus(cudaMemGetInfo(&free, &total), "opening the GPU"));
    return static_cast<int64_t>(free);
  }

  absl::StatusOr<std::string> NewCollectiveId() override { return NewNcclId(); }

  absl::StatusOr<std::unique_ptr<Collective>> NewCollective(const std::string& id, int rank,
                                                            int ranks,
                                                            double timeout_seconds) override {
    return NewNcclCollective(id, rank, ranks, timeout_seconds);
  }
};

}  // namespace

GpuLibrary* OctavoGpuLibrary(const char* version) {
  static auto* library = new CudaLibrary;
  return std::string_view(version) == OCTAVO_VERSION ? library : nullptr;
}

}  // namespace octavo
