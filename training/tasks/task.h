// A task owns the labels, the loss, the metrics and what a prediction says.
#pragma once

#include <memory>
#include <span>

#include "base/status.h"
#include "graph/ir/graph.h"
#include "training/tasks/tally.h"

namespace octavo {

// The model's outputs for one sample.
using SampleOutputs = std::vector<std::span<const float>>;

class Task {
 public:
  virtual ~Task() = default;

  // Refuses a model whose outputs do not suit the task. The message begins with a job key.
  virtual absl::Status CheckModel(const Graph& model) const = 0;
  // The parameters that it has beside the model's.
  virtual TensorMap InitialTensors(const Graph& /*model*/, uint64_t /*seed*/) const { return {}; }
  // What Count and Predict get: the model's outputs, and any that it adds to the step after them.
  virtual Values Scored(Graph& /*step*/, const Values& outputs) const { return outputs; }
  // Adds the labels and the loss of each sample to a step. The source gives `label` its shape.
  virtual ValueId Loss(Graph& step, const Values& outputs, const Shape& label) const = 0;

  virtual Tally NewTally() const = 0;
  // Counts one sample, with its label as the source gives it.
  virtual void Count(const SampleOutputs& outputs, const char* label, Tally& tally) const = 0;
  virtual pb::Score Score(const Tally& tally) const = 0;

  // A table of predictions with the `top` best answers: its columns, and a sample's cells. None if
  // its answers make no table.
  virtual std::vector<std::string> Columns(int /*top*/) const { return {}; }
  virtual std::vector<std::string> Predict(const SampleOutputs& /*outputs*/, int /*top*/) const {
    return {};
  }
};

inline bool IsSegmentation(const pb::Manifest& manifest) {
  return !manifest.preprocessing().mask_values().empty();
}

// Whether each logit goes through a sigmoid of its own, and not through a softmax.
inline bool HasBinaryLoss(const pb::Manifest& manifest) {
  return manifest.job().train().loss().has_binary_cross_entropy() || manifest.sigmoid_outputs();
}

inline bool IsDetection(const pb::JobSpec& job) { return job.train().loss().has_detection(); }
// The layers of a step that hold a detector's host-only ops.
inline constexpr char kMatchingLayer[] = "matching", kSuppressionLayer[] = "suppression";

// The task that a job's data and loss imply.
std::unique_ptr<Task> NewTask(const pb::Manifest& manifest, const Graph& model);
// How many outputs a model that octavo ends itself has for that task.
int64_t OutputsFor(const pb::Manifest& manifest);

std::unique_ptr<Task> NewClassify(const pb::Manifest& manifest);
std::unique_ptr<Task> NewDetect(const pb::Manifest& manifest, const Graph& model);
std::unique_ptr<Task> NewRegress(const pb::Manifest& manifest);
std::unique_ptr<Task> NewSegment(const pb::Manifest& manifest);

// For tasks: refuses a model that does not end in a vector of `size`, which `because` explains.
absl::Status CheckEndsInVector(const Graph& model, int64_t size, const std::string& because);

}  // namespace octavo
