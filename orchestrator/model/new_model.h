// A job's first model, from the zoo, its layers, an ONNX file and `model.weights`.
#pragma once

#include "formats/weights/model_config.h"
#include "formats/weights/pretrained.h"
#include "models/builder.h"
#include "orchestrator/job/job.h"
#include "training/tasks/task.h"

namespace octavo {

// Errors begin with a job key.
class ModelSource {
 public:
  // Reads the files that the job names.
  static absl::StatusOr<ModelSource> Open(const pb::JobSpec& job);

  // The model before its number of outputs is known. For the zoo's, that is not yet right.
  const ModelGraph& draft() const { return draft_; }
  // That of the checkpoint that `weights` names, if it does.
  const pb::Manifest* earlier() const { return weights_.manifest ? &*weights_.manifest : nullptr; }
  // Whether that checkpoint was trained on the same kind of labels.
  bool HadSameLabels() const;
  // Whether the model takes inputs of the shape that that checkpoint took.
  bool KeepsInputShape() const;
  // Whether another program has trained the weights. Only then is there a config.
  bool is_from_elsewhere() const {
    return earlier() == nullptr && (job_.model().has_weights() || job_.model().has_onnx());
  }
  const ModelConfig& config() const { return config_; }
  // Whether the model has a sigmoid for each logit, though the job's loss is cross_entropy.
  bool GivesSigmoids(const pb::Manifest& manifest) const;
  // Whether it is an ONNX model whose decoding was cut off.
  bool is_imported_detector() const { return onnx_.is_detector; }
  const std::vector<std::string>& decoding_layers() const { return onnx_.decoding_layers; }
  // That of such a model, also from a checkpoint of it. Null for octavo's own ways.
  const pb::BoxCoding* box_coding() const;
  // The classes that the job implies without its data; none for the zoo's.
  std::vector<std::string> StatedClasses() const;

  struct Start {
    ModelGraph model;
    TensorMap tensors;
    std::vector<std::string> notices;
    std::set<std::string> untrained_layers;  // Of a model whose other layers come trained.
  };
  // For a manifest with its classes and its preprocessing. Call it once.
  absl::StatusOr<Start> Make(const pb::Manifest& manifest);

 private:
  const ModelGraph* Imported() const;
  int64_t LogitsPerClass() const;
  absl::StatusOr<NewModel> Build(const pb::Manifest& manifest, bool& new_head) const;
  absl::Status FitToZoo(NewModel& model);
  absl::Status Adopt(const NewModel& model, bool new_head, Start& start);

  pb::JobSpec job_;
  std::unique_ptr<Task> task_;  // By the loss alone.
  Pretrained onnx_, weights_;
  ModelConfig config_;
  ModelGraph draft_;
};

}  // namespace octavo
