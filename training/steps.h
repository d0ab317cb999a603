// The graphs that workers run, from a batch of samples to whatever the step is for.
#pragma once

#include <set>
#include <string>

#include "graph/ir/model_graph.h"
#include "graph/ir/step_graph.h"
#include "proto/job.pb.h"
#include "quant/algorithms/clustering.h"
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
  Clusterings clustered;
  MoveRangeAttrs range_motion = {0.01F, 0.01F};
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

// Adds the samples, and returns them normalized. Several inputs lie side by side in them.
ValueId AddSamples(StepGraph& step, const StepRecipe& recipe);
// The same, as the model's inputs.
Values AddInputs(StepGraph& step, const StepRecipe& recipe);

// `precision` is the type of float activations and of all activations' gradients.
StepGraph TrainingStep(const StepRecipe& recipe, DType precision);

// Its outputs are those of Task::Scored.
StepGraph InferenceStep(const StepRecipe& recipe);

// Its outputs are the model's, and then those of the float model that it is compared with.
StepGraph ComparisonStep(const StepRecipe& recipe);
// Its last output is what `emit` makes of the model's inputs.
StepGraph ObservingStep(const StepRecipe& recipe,
                        const std::function<ValueId(StepGraph&, const Values& inputs)>& emit);
// Records the statistics of the batch norms whose counts of updates are named in `unset`.
StepGraph StatisticsStep(const StepRecipe& recipe, const std::set<std::string>& unset);

// The last pass over any step. Every backend has the fused kernels, and none has their parts.
void FuseAndEliminateDeadCode(StepGraph& step);

}  // namespace octavo
