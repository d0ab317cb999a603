// A task owns the labels, the loss and the metrics.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "graph/graph.h"
#include "proto/checkpoint.pb.h"

namespace octavo {

// Counts over scored samples. They are added element by element, so that a score is the same for
// any number of ranks.
using Tally = std::vector<int64_t>;

class Task {
 public:
  virtual ~Task() = default;

  // Refuses a model whose outputs do not suit the task. The message begins with a job key.
  virtual absl::Status CheckModel(const Graph& model) const = 0;
  // Adds the labels and the loss of each sample to a step.
  virtual ValueId Loss(Graph& step, const Values& outputs) const = 0;

  virtual Tally NewTally() const = 0;
  // Counts one sample, from the model's outputs for it and its label as the source gives it.
  virtual void Count(const std::vector<std::span<const float>>& outputs, const char* label,
                     Tally& tally) const = 0;

  virtual pb::Score Score(const Tally& tally) const = 0;
  virtual bool IsBetter(const pb::Score& a, const pb::Score& b) const = 0;
};

// The task that a job's loss implies.
std::unique_ptr<Task> NewTask(const pb::Loss& loss, const std::vector<std::string>& classes);

}  // namespace octavo
