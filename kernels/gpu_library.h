// The GPU backend is a shared library that is loaded at run time, so that octavo starts on machines
// without a driver or CUDA's libraries. This is all that the two sides know of each other.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kernels/collective.h"

namespace octavo {

struct Gpu {
  int index = 0;  // Among those that this process can see.
  std::string uuid, name;
  int64_t memory_bytes = 0;
  int capability = 0;                                   // 86 for 8.6.
  double gigabytes_per_second = 0, bf16_teraflops = 0;  // Known only of a card that is assumed.
};

// In each library's own encoding.
struct GpuVersions {
  int driver = 0, runtime = 0;     // 13000 for CUDA 13.0.
  int cudnn = 0, cudnn_built = 0;  // 91900 for 9.19.0.
  int cudnn_runtime = 0;           // The CUDA that cuDNN was made for.
  int cublas = 0;                  // 130100 for 13.1.0.
  int nccl = 0, nccl_built = 0;    // 22809 for 2.28.9.
};

// A process uses one GPU, from one thread.
class GpuLibrary {
 public:
  virtual ~GpuLibrary() = default;

  // Call this first. Returns the loader's error for a part of a library that is missing, or
  // nothing.
  virtual std::string LoadParts() = 0;
  virtual GpuVersions Versions() const = 0;
  // Creates no context on any of them.
  virtual absl::StatusOr<std::vector<Gpu>> Gpus() const = 0;

  virtual absl::StatusOr<std::unique_ptr<Backend>> NewBackend(const Gpu& gpu) = 0;
  // These need a backend to exist.
  virtual absl::StatusOr<int64_t> FreeBytes() const = 0;
  // One rank makes an id, and then all join with it, each on a GPU of its own.
  virtual absl::StatusOr<std::string> NewCollectiveId() = 0;
  virtual absl::StatusOr<std::unique_ptr<Collective>> NewCollective(const std::string& id, int rank,
                                                                    int ranks,
                                                                    double timeout_seconds) = 0;
};

// Null unless the library is of the caller's version.
extern "C" GpuLibrary* OctavoGpuLibrary(const char* version);

}  // namespace octavo
