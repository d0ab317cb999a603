#pragma once

#include "training/training_job.h"
#include "worker/session.h"

namespace octavo {

// What a stage's `mode` decides.
class StageMode {
 public:
  virtual ~StageMode() = default;

  // Whether its steps, its scores and its result are those of the integer model.
  virtual bool quantized() const = 0;
  virtual bool takes_steps() const { return true; }
  // Whether its steps normalize by each micro-batch, and update the running statistics.
  bool updates_batch_norm() const { return takes_steps() && !quantized(); }
  // Whether its steps adapt the weights and the ranges to the rounding.
  bool trains_quantized() const { return takes_steps() && quantized(); }

  // Brings the ranges in the state to where a stage of so many steps begins.
  virtual absl::Status PrepareRanges(Session& session, TrainingJob& job, int64_t steps) const = 0;
};

const StageMode& ModeOf(pb::Stage::Mode mode);
inline const StageMode& ModeOf(const pb::Stage& stage) { return ModeOf(stage.mode()); }

}  // namespace octavo
