// Convolutions as the vendor's libraries do them.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kernels/cuda/queue.h"
#include "kernels/engine_steps.h"
#include "kernels/gpu_library.h"

namespace octavo {

// Runs one problem, on the operands that its pass names, and gives the same bits every time.
using Engine = std::function<void(CudaQueue& queue, const void* a, const void* b, void* result)>;

// An engine that is not built yet. Building may take seconds, and may fail. Offers for different
// problems may be built at the same time, on any threads.
struct EngineOffer {
  std::string name;  // See Kernel::provider.
  std::function<absl::StatusOr<Engine>()> build;
};

// Best first, in an order that does not depend on timing.
absl::StatusOr<std::vector<EngineOffer>> OfferedEngines(const EngineProblem& problem);

// cuDNN loads its parts on first use, and ends the process if it cannot. This tries them first, and
// NVRTC too, and returns the loader's error, or nothing.
std::string LoadEngineLibraries();

// Fills in those of cuDNN and cuBLASLt.
void AddEngineVersions(GpuVersions& versions);

}  // namespace octavo
