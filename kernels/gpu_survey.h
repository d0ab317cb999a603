// Finds the GPUs that this process can use, or why there are none.
#pragma once

#include <string>
#include <vector>

#include "kernels/gpu_library.h"

namespace octavo {

struct GpuSurvey {
  GpuLibrary* library = nullptr;  // Lives as long as the process.
  bool has_driver = false;
  std::vector<Gpu> gpus;  // The usable ones.
  // The cause and the fix, if there is no usable GPU or if some are not.
  std::string problem;
};

// Without a driver the backend is loaded only if `thorough`. $OCTAVO_GPU_BACKEND names another
// backend library than the one beside the program.
GpuSurvey SurveyGpus(bool thorough = false);

// The cause and the fix, or nothing if these versions work together.
std::string VersionProblem(const GpuVersions& versions);

// "CUDA 13.0, cuDNN 9.19.0, ...".
std::string VersionsText(const GpuVersions& versions);

struct HostFacts {
  std::string kernel_release;
  int64_t shared_memory_bytes;  // Free in /dev/shm.
};
HostFacts ThisHost();

// What on a host is known to trouble GPU runs, each with its fix.
std::vector<std::string> HostWarnings(const HostFacts& host, bool several_gpus);

}  // namespace octavo
