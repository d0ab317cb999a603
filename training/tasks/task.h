// A task owns the labels, the loss, the metrics and what a prediction says.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "base/files.h"
#include "base/status.h"
#include "graph/ir/model_graph.h"
#include "graph/ir/step_graph.h"
#include "training/tasks/metric_accumulator.h"

namespace octavo {

// The model's outputs for one sample.
using SampleOutputs = std::vector<std::span<const float>>;

class Dataset;
class Predictions;
struct PredictionOptions;
struct Predictor;

// What a sample is labelled with. The data may give it several classes or values.
enum class LabelKind { kClass, kValue, kMask, kBoxes, kInput, kNone };

// What one score loses against another, in the terms of `export.max_loss`.
struct Shortfall {
  double size;
  double chance;  // How much of it the choice of samples may explain.
};

// A task can be made before its job has a model, to say which one it needs.
class Task {
 public:
  virtual ~Task() = default;

  virtual LabelKind labels() const = 0;
  // Without labels, Count gets the model's outputs and then those of the float model.
  bool has_labels() const { return labels() != LabelKind::kNone; }
  bool reads_labels() const { return has_labels() && labels() != LabelKind::kInput; }
  // How many channels the output of a model has, where octavo adds the head.
  virtual int64_t HeadOutputs() const = 0;
  // Whether the model gives an embedding, whose size does not depend on the classes.
  virtual bool embeds() const { return false; }
  // Whether the loss applies a softmax or a sigmoid, so that the model must not end in one.
  virtual bool takes_logits() const { return false; }

  // Refuses a model whose outputs do not suit the task. The messages begin with a job key.
  virtual absl::Status CheckModel(const ModelGraph& model) const = 0;
  // Refuses a model that would learn something else from crops than it needs for whole samples.
  virtual absl::Status CheckCrops(const ModelGraph& /*model*/,
                                  const ModelGraph& /*on_crops*/) const {
    return absl::OkStatus();
  }
  // The layers that it adds to a step beside "loss", which a job may pin.
  virtual std::vector<std::string> OwnLayers() const { return {}; }
  // The parameters that it has beside the model's.
  virtual TensorMap InitialTensors(const ModelGraph& /*model*/, uint64_t /*seed*/) const {
    return {};
  }
  // What Count and Predict get: the model's outputs, and any that it adds to the step after them.
  virtual Values Scored(StepGraph& /*step*/, const Values& outputs) const { return outputs; }
  // Adds the labels to a step before its model, if that reads them in training.
  virtual void AddLabelsForModel(StepGraph& /*step*/, int64_t /*samples*/,
                                 const Shape& /*label*/) const {}
  // Adds the labels and the loss of each sample to a step. The source gives `label` its shape.
  virtual ValueId Loss(StepGraph& step, const Values& outputs, const Shape& label) const = 0;
  // How far each sample's outputs are from a teacher's; by default their mean squared difference.
  virtual ValueId DistanceFromTeacher(StepGraph& step, const Values& outputs, const Values& taught,
                                      const pb::Distill& distill) const;

  virtual MetricAccumulator NewAccumulator() const = 0;
  // Counts one sample, with its label as the source gives it.
  virtual void Count(const SampleOutputs& outputs, const char* label,
                     MetricAccumulator& accumulator) const = 0;
  virtual pb::Score Score(const MetricAccumulator& accumulator) const = 0;
  // By default the drop in the first metric. Nothing if `best` is no better than a guess among so
  // many classes.
  virtual std::optional<Shortfall> ShortfallOf(const pb::Score& score, const pb::Score& best,
                                               int classes) const;

  // A table of predictions with the `top` best answers: its columns, and a sample's cells. None if
  // its answers make no table.
  virtual std::vector<std::string> Columns(int /*top*/) const { return {}; }
  virtual std::vector<std::string> Predict(const SampleOutputs& /*outputs*/, int /*top*/) const {
    return {};
  }
  // Begins its answers at `path`, in the form that the path names; by default as that table.
  virtual absl::StatusOr<std::unique_ptr<Predictions>> BeginAnswers(
      const Path& path, const Predictor& predictor, const Dataset& samples,
      const PredictionOptions& options) const;
};

// Whether each logit goes through a sigmoid of its own, and not through a softmax.
inline bool HasBinaryLoss(const pb::Manifest& manifest) {
  return manifest.job().train().loss().has_binary_cross_entropy() || manifest.sigmoid_outputs();
}

// The task that a job's loss and data imply.
std::unique_ptr<Task> NewTask(const pb::Manifest& manifest);
// The same by the loss alone. Only the data can tell masks from classes.
std::unique_ptr<Task> NewTask(const pb::JobSpec& job);

std::unique_ptr<Task> NewClassify(const pb::Manifest& manifest);
std::unique_ptr<Task> NewDetect(const pb::Manifest& manifest);
std::unique_ptr<Task> NewDetectWithMasks(const pb::Manifest& manifest);
std::unique_ptr<Task> NewRegress(const pb::Manifest& manifest);
std::unique_ptr<Task> NewRegressArray(const pb::Manifest& manifest);
std::unique_ptr<Task> NewReconstruct(const pb::Manifest& manifest);
std::unique_ptr<Task> NewMultiLabel(const pb::Manifest& manifest);
std::unique_ptr<Task> NewSegment(const pb::Manifest& manifest);
// Scores by the agreement with the float model, whatever the manifest's loss.
std::unique_ptr<Task> NewAgreement(const pb::Manifest& manifest);

// For tasks: refuses a model with several outputs.
absl::Status CheckHasOneOutput(const ModelGraph& model);
// For tasks: refuses a model that does not end in a vector of `size`, which `because` explains.
absl::Status CheckEndsInVector(const ModelGraph& model, int64_t size, const std::string& because);

}  // namespace octavo
