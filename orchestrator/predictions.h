#pragma once

#include <memory>

#include "orchestrator/workload.h"

namespace octavo {

// A file of predictions, which appears only when it is complete.
class Predictions {
 public:
  virtual ~Predictions() = default;
  // For each sample in order. A skipped one has no outputs, and keeps its row.
  virtual absl::Status Add(int64_t index, const SampleOutputs& outputs) = 0;
  virtual absl::Status Commit() = 0;
};

// In the format that the path's extension names, with the `top` best answers where it has answers.
absl::StatusOr<std::unique_ptr<Predictions>> BeginPredictions(const Path& path,
                                                              const Workload& workload,
                                                              const Dataset& samples, int top);

// A PNG file for each image, at its size and under its name. Each appears once it is complete.
absl::StatusOr<std::unique_ptr<Predictions>> BeginMasks(const Path& folder,
                                                        const Workload& workload,
                                                        const Dataset& samples);

}  // namespace octavo
