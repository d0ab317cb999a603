#pragma once

#include <set>

#include "kernels/cuda/queue.h"

namespace octavo {

// Hands out tuned kernels, each once it has given its definition's bytes on this device.
class CheckedKernels {
 public:
  using Function = void (*)(CudaQueue&, const Call&);

  // A DataLoss error means that the kernel has failed its check.
  absl::StatusOr<Function> Find(const KernelSpec& spec);

 private:
  CudaQueue queue_;
  std::set<std::string> passed_;
};

}  // namespace octavo
