#pragma once

#include <optional>

#include "formats/checkpoint.h"

namespace octavo {

struct StepRecord {
  int64_t step;
  int stage;
  double epoch;
  double loss, learning_rate;  // NaN in a stage without steps.
  std::optional<pb::Score> validation;
  // Not for metrics.jsonl.
  int64_t steps_left = 0;  // In the whole job.
  double samples_per_second = 0;
  TensorMap ranges;
};

// Keeps what training produces. Only the leader has one.
class Recorder {
 public:
  virtual ~Recorder() = default;

  virtual absl::Status Record(const StepRecord& record) = 0;
  virtual bool CheckpointIsDue(int64_t step) const = 0;
  // For a checkpoint within a stage, or at the end of one. A later call may report its failure.
  virtual absl::Status Save(Checkpoint checkpoint, bool ends_stage) = 0;
};

}  // namespace octavo
