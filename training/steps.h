// The graphs that workers run, from a batch of samples to whatever the step is for.
#pragma once

#include <set>
#include <string>

#include "graph/ir/model_graph.h"
#include "graph/ir/step_graph.h"
#include "proto/job.pb.h"
#include "quant/quantized_model.h"
#include "training/tasks/task.h"

namespace octavo {

struct StepRecipe {
  const ModelGraph& model;
  const QuantizedModel& quantized_model;
  const pb::Manifest& manifest;
  const Task& task;
  TensorType samples;  // As the source gives them.
  bool quantized;
  int micro_batch, micro_batches;
  std::set<std::string> frozen;  // Layers whose parameters and statistics stay as they are.
  std::set<std::string> pruned;  // Weights.
  const ModelGraph* teacher = nullptr;
  pb::Distill distill;
  bool ranges_frozen = false;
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

// Adds the samples, and returns them as the model's inputs.
Values AddInputs(StepGraph& step, const StepRecipe& recipe);

// `precision` is the type of float activations and of all activations' gradients.
StepGraph TrainingStep(const StepRecipe& recipe, DType precision);

// Its outputs are those of Task::Scored.
StepGraph InferenceStep(const StepRecipe& recipe);

// Records the statistics of the batch norms whose counts of updates are named in `unset`.
StepGraph StatisticsStep(const StepRecipe& recipe, const std::set<std::string>& unset);

// Widens the ranges to hold the float model's values.
StepGraph CalibrationStep(const StepRecipe& recipe);

// Its last output is that of Histograms.
StepGraph HistogramStep(const StepRecipe& recipe, const std::set<std::string>& ranges);

}  // namespace octavo
