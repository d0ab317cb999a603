#include "training/tasks/task.h"

#include "graph/ops/losses.h"
#include "training/predictions/predictions.h"

namespace octavo {

ValueId Task::DistanceFromTeacher(StepGraph& step, const Values& outputs, const Values& taught,
                                  const pb::Distill& /*distill*/) const {
  ValueId mean = SquaredDistance(step, outputs[0], taught[0]);
  for (size_t i = 1; i < outputs.size(); ++i)
    mean = MixLosses(step, mean, SquaredDistance(step, outputs[i], taught[i]),
                     1 / static_cast<double>(i + 1));
  return mean;
}

// Chance is two standard errors of a share. A sample of many pixels or boxes says more than one of
// a single class, and is taken for four.
std::optional<Shortfall> Task::ShortfallOf(const pb::Score& score, const pb::Score& best,
                                           int classes) const {
  const double now = score.metrics(0).value(), before = best.metrics(0).value();
  const double trials =
      static_cast<double>(score.samples()) * (labels() == LabelKind::kClass ? 1 : 4);
  const auto spread = [&](double share) { return 2 * std::sqrt(share * (1 - share) / trials); };
  const double guess = labels() == LabelKind::kBoxes ? 0 : 1.0 / classes;
  if (!(before > guess + std::min(spread(guess), (1 - guess) / 2))) return std::nullopt;
  const double drop = std::isfinite(now) ? before - now : before;
  return Shortfall{drop, spread(before - drop / 2)};
}

absl::StatusOr<std::unique_ptr<Predictions>> Task::BeginAnswers(
    const Path& path, const Predictor& predictor, const Dataset& samples,
    const PredictionOptions& options) const {
  return BeginTable(path, predictor, samples, options);
}

std::unique_ptr<Task> NewTask(const pb::Manifest& manifest) {
  const pb::Loss& loss = manifest.job().train().loss();
  if (loss.has_none()) return NewAgreement(manifest);
  if (loss.has_detection()) {
    const bool has_regions =
        std::ranges::count(manifest.graph().nodes(), "propose", &pb::Graph::Node::op) > 0;
    return has_regions ? NewDetectWithMasks(manifest) : NewDetect(manifest);
  }
  if (loss.has_reconstruction()) return NewReconstruct(manifest);
  if (!manifest.preprocessing().target_shape().empty())
    return loss.has_mse() ? NewRegressArray(manifest) : NewMultiLabel(manifest);
  if (!manifest.preprocessing().mask_values().empty()) return NewSegment(manifest);
  return loss.has_mse() ? NewRegress(manifest) : NewClassify(manifest);
}

std::unique_ptr<Task> NewTask(const pb::JobSpec& job) {
  pb::Manifest manifest;
  *manifest.mutable_job() = job;
  return NewTask(manifest);
}

absl::Status CheckHasOneOutput(const ModelGraph& model) {
  if (model.outputs().size() == 1) return absl::OkStatus();
  return BadInput(
      "model has %d outputs, but the data has one label for each sample. Give it several labels, "
      "set train.loss to "
      "detection or none, or use one output.",
      model.outputs().size());
}

absl::Status CheckEndsInVector(const ModelGraph& model, int64_t size, const std::string& because) {
  RETURN_IF_ERROR(CheckHasOneOutput(model));
  const ValueId output = model.outputs()[0];
  const Shape shape = SampleShape(model.shape(output));
  if (shape == Shape{size}) return absl::OkStatus();
  if (Elements(shape) == size)
    return BadInput("model ends in an image of %s, not in a vector. End it with 'flatten'.",
                    ToString(shape));
  return BadInput(
      "model ends in %s, with an output of %s, but %s. End it with %s'dense: {units: %d}'.",
      model.producer(output).layer, ToString(shape), because,
      shape.size() > 1 ? "'flatten' and " : "", size);
}

}  // namespace octavo
