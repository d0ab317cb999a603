// The graphs that workers run, from a batch of samples to whatever the step is for.
#pragma once

#include <set>
#include <string>

#include "graph/graph.h"
#include "proto/job.pb.h"
#include "quant/target.h"
#include "worker/tasks/task.h"

namespace octavo {

struct StepRecipe {
  const Graph& model;
  const pb::JobSpec& job;
  const Task& task;
  Target target;
  DType samples;  // As the source gives them.
  bool quantized;
  int micro_batch, micro_batches;
};

// Outputs of a training step, beside Graph::kFaults.
inline constexpr char kLosses[] = "losses";               // Of each sample of the batch.
inline constexpr char kStopRequests[] = "stop requests";  // Each rank may add one.

// `precision` is the type of float activations and of all activations' gradients.
Graph TrainingStep(const StepRecipe& recipe, DType precision);

// Its outputs are the model's.
Graph InferenceStep(const StepRecipe& recipe);

// Records the statistics of the batch norms whose counts of updates are named in `unset`.
Graph StatisticsStep(const StepRecipe& recipe, const std::set<std::string>& unset);

// Widens the ranges to hold the float model's values.
Graph CalibrationStep(const StepRecipe& recipe);

}  // namespace octavo
