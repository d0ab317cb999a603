// The activations between two blocks, of the float model and of the integer one, for many samples.
#pragma once

#include "quant/blocks.h"
#include "training/training_job.h"
#include "worker/session.h"

namespace octavo {

// For each channel, its mean in each micro-batch.
using ChannelMeans = std::vector<std::vector<float>>;

// Each rank keeps the samples of its own micro-batches. Those are the same for every step of this
// recipe, so nothing depends on the number of ranks.
class BlockCache {
 public:
  enum Side { kFloatSide, kIntegerSide };

  BlockCache(Session& session, const TrainingJob& job, StepRecipe recipe)
      : session_(session), job_(job), recipe_(std::move(recipe)) {}

  // Reads the first of the shuffled samples: so many, or as many as have room.
  absl::Status Load(int64_t samples, const std::vector<Block>& blocks);

  const std::vector<Batch>& batches() const { return batches_; }
  int64_t batch_size() const { return int64_t{recipe_.micro_batch} * recipe_.micro_batches; }

  StepGraph NewStep() const { return StepGraph(recipe_.micro_batches); }
  // These values of the model in that model, as inputs of a step.
  Values Read(StepGraph& step, Side side, const Values& ids) const;
  absl::StatusOr<std::unique_ptr<Executor>> Launch(StepGraph step) const;

  // Runs a step on all samples. Its values `kept` become the model's values `ids` in that model.
  // Returns the means of each of its values `averaged`.
  absl::StatusOr<std::vector<ChannelMeans>> Run(StepGraph step, Side side, const Values& ids,
                                                const Values& kept, const Values& averaged);

  void Drop(ValueId id);

 private:
  Session& session_;
  const TrainingJob& job_;
  StepRecipe recipe_;
  std::vector<Batch> batches_;
  std::map<ValueId, Shape> shapes_;  // Of a micro-batch. Training may be on crops.
};

}  // namespace octavo
