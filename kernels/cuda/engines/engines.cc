#include "kernels/cuda/engines/engines.h"

#include <cublasLt.h>
#include <cudnn.h>
#include <dlfcn.h>

#include "base/files.h"

namespace octavo {

absl::StatusOr<std::vector<EngineOffer>> OfferedEngines(const EngineProblem& problem) {
  ASSIGN_OR_RETURN(std::vector<EngineOffer> offers, CublasOffers(problem));
  ASSIGN_OR_RETURN(const std::vector<EngineOffer> more, CudnnOffers(problem));
  offers.insert(offers.end(), more.begin(), more.end());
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
  return "";
}

void AddEngineVersions(GpuVersions& versions) {
  versions.cudnn = static_cast<int>(cudnnGetVersion());
  versions.cudnn_built = CUDNN_VERSION;
  versions.cudnn_runtime = static_cast<int>(cudnnGetCudartVersion());
  versions.cublas = static_cast<int>(cublasLtGetVersion());
}

}  // namespace octavo
