// All that a command works on: a TrainingJob, and where its keys and its data came from.
#pragma once

#include <memory>

#include "data/cache.h"
#include "orchestrator/job/job.h"
#include "training/training_job.h"

namespace octavo {

struct Workload : TrainingJob {
  Job job;  // Its spec is the manifest's.
  std::shared_ptr<pb::Indexes> indexes = std::make_shared<pb::Indexes>();
  CacheBudget cache_budget;
  std::vector<std::string> notices;          // From making the model.
  std::vector<std::string> decoding_layers;  // As in Pretrained.
  std::set<std::string> untrained_layers;    // Of a new model whose other layers come trained.
  std::vector<Path> recorded_inputs;         // The files that its checkpoint's own job reads.
};

// A job that continues from `checkpoint`.
absl::StatusOr<Workload> ContinuedWorkload(Job job, Checkpoint checkpoint);
// A job at its start, with its training data open, since that names the classes.
absl::StatusOr<Workload> NewWorkload(Job job);

}  // namespace octavo
