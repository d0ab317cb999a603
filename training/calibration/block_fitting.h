// Bias correction and learned rounding.
#pragma once

#include "quant/algorithms/statistics.h"
#include "training/training_job.h"
#include "worker/session.h"

namespace octavo {

struct BlockFitting {
  int64_t samples;
  // For each block. With 0 the rounding offsets stay as they are.
  int rounding_steps = 0;
  bool corrects_biases = false;
};

// Goes through the job's integer model from its input on, and brings each block's outputs close to
// the float model's, given the integer model's own inputs. It changes the rounding offsets and the
// bias corrections in the state. `statistics` weighs the channels for the former.
absl::Status FitBlocks(Session& session, const TrainingJob& job, const Statistics& statistics,
                       BlockFitting how);

// Whether any has weights of fewer than 8 bits.
bool HasFewBits(std::span<const FusedLayer> layers);

}  // namespace octavo
