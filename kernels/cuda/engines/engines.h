#pragma once

#include <string>

#include "kernels/cuda/engine.h"

namespace octavo {

// None unless the problem is a plain matrix product.
absl::StatusOr<std::vector<EngineOffer>> CublasOffers(const EngineProblem& problem);

// For the current GPU or, to see what would be offered, for one described in cuDNN's JSON.
absl::StatusOr<std::vector<EngineOffer>> CudnnOffers(const EngineProblem& problem,
                                                     const std::string& described_gpu = "");

}  // namespace octavo
