// Post-training quantization: from the float weights to an integer model, by the cheap methods
// first.
#pragma once

#include "training/training_job.h"
#include "worker/session.h"

namespace octavo {

// What calibration may do unasked, while the integer model is far from the float one. What the job
// asks for is done in any case.
struct CalibrationEffort {
  bool searches = true;  // Without this, `auto` is the min and max, and the other two do not apply.
  bool learns_rounding = true;
  bool widens = true;  // To 16 bits.
  // Whether each method is scored and logged. If not, only the search for ranges is unasked.
  bool compares = true;
  int64_t samples = 0;  // In place of the job's count, unless it is 0.
};

// Whether the job wants more of calibration than ranges.
bool AsksForMethods(const pb::Quantization& quantization);

// Makes the integer model, unless the state has all its ranges already. The ranges that it has stay
// as they are. This first estimates the statistics of batch norms that have never seen data.
absl::Status Calibrate(Session& session, TrainingJob& job, const CalibrationEffort& effort);

// Drops the ranges and all else that calibration has made or chosen.
void ForgetCalibration(Session& session, TrainingJob& job);

}  // namespace octavo
