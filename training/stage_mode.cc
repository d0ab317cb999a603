#include "training/stage_mode.h"

#include "training/calibration/calibration.h"

namespace octavo {
namespace {

class FloatMode final : public StageMode {
 public:
  bool quantized() const override { return false; }
  // The ranges of an earlier stage would no longer fit the weights.
  absl::Status PrepareRanges(Session& session, TrainingJob& job, int64_t steps) const override {
    if (steps > 0) ForgetCalibration(session, job);
    return absl::OkStatus();
  }
};

class PtqMode final : public StageMode {
 public:
  bool quantized() const override { return true; }
  bool takes_steps() const override { return false; }
  absl::Status PrepareRanges(Session& session, TrainingJob& job, int64_t /*steps*/) const override {
    ForgetCalibration(session, job);
    return Calibrate(session, job, {});
  }
};

class QatMode final : public StageMode {
 public:
  bool quantized() const override { return true; }
  absl::Status PrepareRanges(Session& session, TrainingJob& job, int64_t /*steps*/) const override {
    // Random weights say nothing of what the ranges will need, and training recovers much by
    // itself.
    return Calibrate(
        session, job,
        {.searches = job.HasTrainedWeights(), .learns_rounding = false, .widens = false});
  }
};

}  // namespace

const StageMode& ModeOf(pb::Stage::Mode mode) {
  static const FloatMode kFloatMode;
  static const PtqMode kPtqMode;
  static const QatMode kQatMode;
  if (mode == pb::Stage::PTQ) return kPtqMode;
  return mode == pb::Stage::QAT ? static_cast<const StageMode&>(kQatMode) : kFloatMode;
}

}  // namespace octavo
