#include "kernels/cuda/engines/engines.h"

#include <cublasLt.h>
#include <cudnn.h>
#include <dlfcn.h>

#include "base/files.h"

namespace octavo {
namespace {

// cuDNN compiles its int8 and mixed-precision engines with NVRTC, and without it merely offers
// none. This looks where cuDNN does: pip's packages keep NVRTC in folders of their own.
std::string LoadNvrtc(const Path& cudnn_folder) {
  const size_t cuda = cudnnGetCudartVersion() / 1000;
  const std::string name = absl::StrCat("libnvrtc.so.", cuda);
  if (dlopen(name.c_str(), RTLD_LAZY) != nullptr) return "";
  const std::string error = dlerror();
  for (const Path& folder : {cudnn_folder, cudnn_folder / "../../cuda_nvrtc/lib",
                             cudnn_folder / absl::StrCat("../../cu", cuda, "/lib")}) {
    if (dlopen((folder / name).c_str(), RTLD_LAZY) != nullptr) return "";
  }
  return error;
}

}  // namespace

absl::StatusOr<std::vector<EngineOffer>> OfferedEngines(const EngineProblem& problem) {
  ASSIGN_OR_RETURN(std::vector<EngineOffer> offers, CublasOffers(problem));
  ASSIGN_OR_RETURN(const std::vector<EngineOffer> more, CudnnOffers(problem));
  offers.insert(offers.end(), more.begin(), more.end());
  // Each thread has its own current device, which starts as device 0.
  int device = 0;
  RETURN_IF_ERROR(CudaStatus(cudaGetDevice(&device), "listing engines"));
  for (EngineOffer& offer : offers) {
    offer.build = [device, build = std::move(offer.build)]() -> absl::StatusOr<Engine> {
      RETURN_IF_ERROR(CudaStatus(cudaSetDevice(device), "building an engine"));
      return build();
    };
  }
  return offers;
}

std::string LoadEngineLibraries() {
  Dl_info front = {};
  dladdr(reinterpret_cast<void*>(&cudnnGetVersion), &front);
  for (const char* part :
       {"graph", "heuristic", "engines_precompiled", "engines_runtime_compiled"}) {
    const std::string name = absl::StrCat("libcudnn_", part, ".so.9");
    const Path beside = Path(front.dli_fname).parent_path() / name;
    if (dlopen(Exists(beside) ? beside.c_str() : name.c_str(), RTLD_LAZY) == nullptr)
      return name + ": " + dlerror();
  }
  return LoadNvrtc(Path(front.dli_fname).parent_path());
}

void AddEngineVersions(GpuVersions& versions) {
  versions.cudnn = static_cast<int>(cudnnGetVersion());
  versions.cudnn_built = CUDNN_VERSION;
  versions.cudnn_runtime = static_cast<int>(cudnnGetCudartVersion());
  versions.cublas = static_cast<int>(cublasLtGetVersion());
}

}  // namespace octavo
