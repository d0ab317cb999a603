#include "kernels/cuda/engines/engines.h"

#include <cublasLt.h>
#include <cudnn.h>

namespace octavo {

absl::StatusOr<std::vector<EngineOffer>> OfferedEngines(const EngineProblem& problem) {
  ASSIGN_OR_RETURN(std::vector<EngineOffer> offers, CublasOffers(problem));
  ASSIGN_OR_RETURN(const std::vector<EngineOffer> more, CudnnOffers(problem));
  offers.insert(offers.end(), more.begin(), more.end());
  return offers;
}

void AddEngineVersions(GpuVersions& versions) {
  versions.cudnn = static_cast<int>(cudnnGetVersion());
  versions.cudnn_built = CUDNN_VERSION;
  versions.cudnn_runtime = static_cast<int>(cudnnGetCudartVersion());
  versions.cublas = static_cast<int>(cublasLtGetVersion());
}

}  // namespace octavo
