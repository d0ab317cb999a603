// A job with its model, its weights and its data: all that a command works on.
#pragma once

#include <memory>
#include <set>

#include "data/cache.h"
#include "data/dataset.h"
#include "data/source.h"
#include "formats/checkpoint.h"
#include "orchestrator/job/job.h"
#include "training/steps.h"

namespace octavo {

// Samples as they are stored, and as a step takes them. Both are null until they are opened.
struct OpenData {
  DatasetPtr set;
  SourcePtr source;
  std::string notice;
  std::string note;  // On how it was chosen, for the log.

  int64_t size() const { return set != nullptr ? set->size() : 0; }
  // As a manifest holds it; empty without data.
  std::string Fingerprint() const;
  // Adds those that `warnings` does not have yet.
  void AddNotices(std::vector<std::string>& warnings) const;
};

// The model of a checkpoint that teaches a stage.
struct Teacher {
  Graph model;
  TensorMap tensors;  // None once the stage has begun: they are in the state.
};

struct Workload {
  Job job;
  // Where the job stands, with `job` as its job.
  Checkpoint checkpoint;
  // These follow from the manifest.
  Graph model;
  Target target;
  std::unique_ptr<Task> task;
  OpenData train, validation;
  std::shared_ptr<pb::Indexes> indexes = std::make_shared<pb::Indexes>();
  CacheBudget cache_budget;
  std::vector<std::string> notices;   // From making the model.
  std::vector<Path> recorded_inputs;  // The files that its checkpoint's own job reads.
  std::map<int, Teacher> teachers;    // By stage. Only the leader has them, from its preflight.

  const pb::JobSpec& spec() const { return job.spec; }
  pb::Manifest& manifest() { return checkpoint.manifest; }
  const pb::Manifest& manifest() const { return checkpoint.manifest; }
  bool finished() const {
    return manifest().progress().finished_size() >= spec().train().stages_size();
  }

  DataVersion data_version() const { return static_cast<DataVersion>(manifest().data_version()); }
  Scheme scheme() const { return {target, spec().quantization()}; }
  StepRecipe Recipe(bool quantized) const;
  // With what the stage of that index freezes, prunes and is taught by.
  StepRecipe StageRecipe(int index) const;
  std::set<std::string> Frozen(const pb::Stage& stage = {}) const;
  int64_t StepsOf(const pb::Stage& stage) const;
  std::vector<pb::Stage> StagesLeft() const;
  int64_t StepsLeft() const;
  // Whether a stage that is left makes an integer model.
  bool Quantizes() const;
};

// A job that continues from `checkpoint`.
absl::StatusOr<Workload> ContinuedWorkload(Job job, Checkpoint checkpoint);
// A job at its start, with its training data open, since that names the classes.
absl::StatusOr<Workload> NewWorkload(Job job);

// The type of float activations and of gradients.
DType PrecisionOf(const pb::Manifest& manifest);

inline bool Distills(const pb::Stage& stage) {
  return stage.has_distill() && stage.distill().enabled();
}

}  // namespace octavo
