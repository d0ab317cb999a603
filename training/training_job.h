#pragma once

#include <memory>
#include <set>

#include "data/dataset.h"
#include "data/source.h"
#include "formats/checkpoint.h"
#include "training/steps.h"

namespace octavo {

// The Manifest.calibration_version of new runs.
inline constexpr int kLatestCalibration = 2;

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
  ModelGraph model;
  TensorMap tensors;  // None once the stage has begun: they are in the state.
};

// A job with its model, its weights and its data.
struct TrainingJob {
  Checkpoint checkpoint;  // Where the job stands.
  // These follow from the manifest.
  ModelGraph model;
  QuantizedModel quantized_model;
  std::unique_ptr<Task> task;
  OpenData train, validation;
  // A few samples without augmentation, on which the integer model is compared with the float one:
  // of the validation data in a job without labels, and else of the training data.
  OpenData probe;
  std::map<int, Teacher> teachers;  // By stage. Only the leader has them.

  pb::Manifest& manifest() { return checkpoint.manifest; }
  const pb::Manifest& manifest() const { return checkpoint.manifest; }
  const pb::JobSpec& spec() const { return manifest().job(); }
  const Target& target() const { return quantized_model.target(); }
  DataVersion data_version() const { return static_cast<DataVersion>(manifest().data_version()); }
  // See Manifest.calibration_version.
  bool calibrates_plainly() const { return manifest().calibration_version() == 1; }
  bool finished() const {
    return manifest().progress().finished_size() >= spec().train().stages_size();
  }

  // Enters them in the manifest, and renews the quantized model.
  void SetQuantizationChoices(pb::QuantizationChoices choices);

  StepRecipe Recipe(bool quantized) const;
  // With what the stage of that index freezes, prunes and is taught by.
  StepRecipe StageRecipe(int index) const;
  std::set<std::string> Frozen(const pb::Stage& stage = {}) const;
  // The weights that the stages up to that one have clustered.
  Clusterings ClusteredBy(int stage) const;
  int64_t StepsOf(const pb::Stage& stage) const;
  std::vector<pb::Stage> StagesLeft() const;
  int64_t StepsLeft() const;
  // Whether a stage that is left makes an integer model.
  bool Quantizes() const;
  // Whether the weights came from elsewhere or have taken a step, and so are not just random.
  bool HasTrainedWeights() const {
    return spec().model().has_weights() || spec().model().has_onnx() ||
           manifest().progress().step() > 0;
  }
};

// So many samples as take about `multiply_adds` in the model's forward pass, within those bounds.
int64_t SamplesWithin(const ModelGraph& model, double multiply_adds, int64_t fewest, int64_t most);

// The type of float activations and of gradients.
DType PrecisionOf(const pb::Manifest& manifest);

inline bool Distills(const pb::Stage& stage) {
  return stage.has_distill() && stage.distill().enabled();
}

}  // namespace octavo
