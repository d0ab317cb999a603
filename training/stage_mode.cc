#include "training/stage_mode.h"

#include "training/calibration.h"

namespace octavo {
namespace {

class FloatMode final : public StageMode {
 public:
  bool quantized() const override { return false; }
  // The ranges of an earlier stage would no longer fit the weights.
  absl::Status PrepareRanges(Session& session, const TrainingJob& /*job*/,
                             int64_t steps) const override {
    if (steps > 0) session.state().EraseIf(IsRangeName);
    return absl::OkStatus();
  }
};

class PtqMode final : public StageMode {
 public:
  bool quantized() const override { return true; }
  bool takes_steps() const override { return false; }
  absl::Status PrepareRanges(Session& session, const TrainingJob& job,
                             int64_t /*steps*/) const override {
    session.state().EraseIf(IsRangeName);
    return CalibrateRanges(session, job);
  }
};

class QatMode final : public StageMode {
 public:
  bool quantized() const override { return true; }
  absl::Status PrepareRanges(Session& session, const TrainingJob& job,
                             int64_t /*steps*/) const override {
    return CalibrateRanges(session, job);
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
