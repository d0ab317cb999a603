// The graphs that workers run, from a batch of samples to whatever the step is for.
#pragma once

#include <set>
#include <string>

#include "graph/ir/graph.h"
#include "proto/job.pb.h"
#include "quant/scheme.h"
#include "training/tasks/task.h"

namespace octavo {

struct StepRecipe {
  const Graph& model;
  const pb::Manifest& manifest;
  const Task& task;
  Scheme scheme;
  TensorType samples;  // As the source gives them.
  bool quantized;
  int micro_batch, micro_batches;
  std::set<std::string> frozen;  // Layers whose parameters and statistics stay as they are.
  std::set<std::string> pruned;  // Weights.
  const Graph* teacher = nullptr;
  pb::Distill distill;
  Shape label;  // Of one sample, as the source gives it.
};

// An output of every step but InferenceStep: int64 counts that each rank adds to.
inline constexpr char kSignals[] = "signals";
enum Signal {
  kStopRequests,
  kCheckpointRequests,
  kBrokenBatches,
  kSkippedSamples,
  kWaitedMicroseconds,
  kSignalCount
};

// A teacher's tensors are in the state under their own names, after this.
inline constexpr char kTeacherPrefix[] = "teacher/";

// Adds the samples, and returns them as the model's input.
ValueId AddInput(Graph& step, const StepRecipe& recipe);

// `precision` is the type of float activations and of all activations' gradients.
Graph TrainingStep(const StepRecipe& recipe, DType precision);

// Its outputs are those of Task::Scored.
Graph InferenceStep(const StepRecipe& recipe);

// Records the statistics of the batch norms whose counts of updates are named in `unset`.
Graph StatisticsStep(const StepRecipe& recipe, const std::set<std::string>& unset);

// Widens the ranges to hold the float model's values.
Graph CalibrationStep(const StepRecipe& recipe);

// Its last output is that of Histograms.
Graph HistogramStep(const StepRecipe& recipe, const std::set<std::string>& ranges);

}  // namespace octavo
