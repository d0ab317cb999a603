// The exponential moving average of the weights and of batch norm's statistics, under `train.ema`.
#pragma once

#include "graph/ir/step_graph.h"
#include "worker/state.h"

namespace octavo {

// The step's setting that holds the share of the way by which the averages move.
inline constexpr char kAverageShare[] = "average share";

// After so many of a stage's steps. The first steps count for more, so that the average soon leaves
// the first weights behind.
double AverageShare(double decay, int64_t steps);

// After a step's updates: each average moves towards its tensor.
void MoveAverages(StepGraph& step);

// Sets each average to its tensor as it is now.
absl::Status RestartAverages(State& state);
// Has each average and its tensor change places. It does nothing if there are none.
absl::Status SwapAverages(State& state);
// Puts the averages in the place of their tensors for good.
absl::Status AdoptAverages(State& state);

bool IsAverage(const std::string& tensor);

}  // namespace octavo
