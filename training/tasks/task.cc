#include "training/tasks/task.h"

#include "models/anchors.h"

namespace octavo {

std::unique_ptr<Task> NewTask(const pb::Manifest& manifest, const Graph& model) {
  if (IsDetection(manifest.job())) return NewDetect(manifest, model);
  if (IsSegmentation(manifest)) return NewSegment(manifest);
  return manifest.job().train().loss().has_mse() ? NewRegress(manifest) : NewClassify(manifest);
}

int64_t OutputsFor(const pb::Manifest& manifest) {
  const pb::Loss& loss = manifest.job().train().loss();
  if (loss.has_detection())
    return manifest.classes_size() * AnchorsPerPlace(manifest.job().model().anchors());
  if (loss.has_arcface()) return loss.arcface().embedding();
  return loss.has_mse() || (HasBinaryLoss(manifest) && manifest.classes_size() == 2)
             ? 1
             : manifest.classes_size();
}

absl::Status CheckEndsInVector(const Graph& model, int64_t size, const std::string& because) {
  const ValueId output = model.outputs()[0];
  const Shape shape = SampleShape(model.shape(output));
  if (shape == Shape{size}) return absl::OkStatus();
  if (Elements(shape) == size)
    return BadInput("model ends in an image of %s, not in a vector. End it with 'flatten'.",
                    ToString(shape));
  return BadInput(
      "model ends in %s, with an output of %s, but %s. End it with 'dense: {units: %d}'.",
      model.producer(output).layer, ToString(shape), because, size);
}

}  // namespace octavo
