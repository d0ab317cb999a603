#pragma once

#include <map>
#include <string>

#include "graph/ir/step_graph.h"
#include "proto/job.pb.h"

namespace octavo {

// The step's setting that holds the learning rate.
inline constexpr char kLearningRate[] = "learning rate";

// Adds the clipping and the update of each parameter, from its gradient, to a step.
void AddUpdates(StepGraph& step, const std::map<ValueId, ValueId>& gradients,
                const pb::Train& train);

inline constexpr char kOptimizerPrefix[] = "optimizer/";
bool IsOptimizerState(const std::string& tensor);

// The learning rate of step `step` (from 0) of a stage of `steps` steps.
double LearningRate(const pb::Stage& stage, int64_t step, int64_t steps);

}  // namespace octavo
