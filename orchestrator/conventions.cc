#include "orchestrator/conventions.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "data/statistics.h"
#include "graph/model.h"

namespace octavo {
namespace {

absl::Status KeepCheckpointScale(Workload& w, const pb::Manifest& earlier) {
  const pb::Data& data = w.spec().data();
  const pb::Preprocessing& own = earlier.preprocessing();
  pb::Preprocessing& learned = *w.manifest().mutable_preprocessing();
  if (own.has_label_mean() && learned.has_label_mean()) {
    learned.set_label_mean(own.label_mean());
    learned.set_label_std(own.label_std());
    learned.set_loss_unit(own.loss_unit());
  }
  const bool differs = !std::ranges::equal(own.mean(), learned.mean()) ||
                       !std::ranges::equal(own.std(), learned.std());
  if (data.has_normalize() && !Standardizes(data.normalize())) {
    if (differs && own.mean_size() + own.std_size() > 0)
      w.notices.emplace_back(
          "data.normalize is not what model.weights was trained with. To keep that, leave it out.");
    return absl::OkStatus();
  }
  if (own.pixels() != learned.pixels())
    return BadInput(
        "data.train holds %s, but model.weights was trained on %s, so its normalization does not "
        "carry over. Give it the same kind of data, or state 'mean' and 'std' in data.normalize.",
        learned.pixels() ? "pixels" : "numbers", learned.pixels() ? "numbers" : "pixels");
  *learned.mutable_mean() = own.mean();
  *learned.mutable_std() = own.std();
  if (!own.column_means().empty()) *learned.mutable_column_means() = own.column_means();
  return absl::OkStatus();
}

absl::Status KeepOutsideScale(Workload& w, const ModelConfig& config) {
  pb::Preprocessing& learned = *w.manifest().mutable_preprocessing();
  if (!learned.categories().empty())
    return BadInput(
        "data.train has text in the column %s, and how the model was given that is not known. "
        "Encode it as in the model's training, and save it as numbers.",
        Shown(learned.categories(0).column()));
  if (!learned.pixels() || w.train.set->facts().made_up) return absl::OkStatus();
  const auto fits = [&](const std::vector<double>& numbers) {
    return std::ssize(numbers) == InputShape(w.model).back() && std::ranges::min(numbers) >= 0;
  };
  const bool is_stated = fits(config.mean) && fits(config.std) && std::ranges::min(config.std) > 0;
  if (!w.spec().data().has_normalize()) {
    return BadInput(
        "data.normalize is missing, and weights from elsewhere work only on the scale of pixels "
        "that they were trained with. Set it to imagenet (most of torchvision and timm), unit (0 "
        "to "
        "1), signed (-1 to 1) or bytes (0 to 255, for a model that scales them itself), or give "
        "'mean' and 'std'.%s",
        is_stated
            ? absl::StrFormat(" %s has {mean: [%s], std: [%s]}.", config.path.string(),
                              absl::StrJoin(config.mean, ", "), absl::StrJoin(config.std, ", "))
            : "");
  }
  if (is_stated && Standardizes(w.spec().data().normalize())) {
    *learned.mutable_mean() = {config.mean.begin(), config.mean.end()};
    *learned.mutable_std() = {config.std.begin(), config.std.end()};
  }
  return absl::OkStatus();
}

// PyTorch and Keras sort class folders as text, and other programs take their names for numbers.
absl::Status CheckClassOrder(const Workload& w, const ModelConfig& config) {
  const pb::Source& data = w.spec().data().train();
  const std::vector<std::string> by_value(w.manifest().classes().begin(),
                                          w.manifest().classes().end());
  std::vector<std::string> as_text = by_value;
  std::ranges::sort(as_text);
  if (!data.has_image_folder() || data.image_folder().has_labels() || as_text == by_value ||
      !w.spec().model().classes().names().empty() || by_value == config.classes)
    return absl::OkStatus();
  return BadInput(
      "model.classes must give the order of the model's outputs, since the class folders are "
      "numbered. If it was trained with torchvision's ImageFolder or with Keras, which sort them "
      "as "
      "text:\n  classes: [%s]\nIf the folder's number is the output's:\n  classes: [%s]",
      absl::StrJoin(as_text, ", "), absl::StrJoin(by_value, ", "));
}

// A last activation could not reach standardized labels, half of which are negative.
bool EndsInActivation(const Graph& model) {
  static const std::set<std::string> kBounded = {"clamp", "sigmoid", "tanh"};
  return kBounded.contains(model.producer(model.outputs()[0]).op);
}

}  // namespace

absl::Status KeepInputConventions(Workload& workload, const ModelSource& model) {
  if (model.earlier() != nullptr) return KeepCheckpointScale(workload, *model.earlier());
  return model.is_from_elsewhere() ? KeepOutsideScale(workload, model.config()) : absl::OkStatus();
}

absl::Status KeepOutputConventions(Workload& w, const ModelSource& model,
                                   const ModelSource::Start& start) {
  const bool keeps_outside_head = model.is_from_elsewhere() && start.untrained_layers.empty();
  if (keeps_outside_head && !w.spec().train().loss().has_arcface())
    RETURN_IF_ERROR(CheckClassOrder(w, model.config()));

  pb::Preprocessing& scale = *w.manifest().mutable_preprocessing();
  const bool has_units =
      model.earlier() != nullptr && model.earlier()->preprocessing().has_label_mean();
  if (scale.has_label_mean() && !has_units &&
      (keeps_outside_head || EndsInActivation(start.model))) {
    scale.set_loss_unit(scale.label_std());
    scale.set_label_mean(0);
    scale.set_label_std(1);
  }

  const auto& stages = w.spec().train().stages();
  const auto trains = [&](const pb::Stage& stage) { return w.StepsOf(stage) > 0; };
  const bool asks_for_new_layers = w.spec().model().has_classes() || w.spec().model().has_cut();
  if (start.untrained_layers.empty() || asks_for_new_layers ||
      std::ranges::any_of(stages, trains) || !w.Quantizes() || w.train.set->facts().made_up)
    return absl::OkStatus();
  return BadInput(
      "train.stages has no stage that trains, but the model's weights do not cover %s for this "
      "job, "
      "so its export would be useless. Add a float or qat stage with 'epochs', or keep the model's "
      "own classes and anchors.",
      Listed({start.untrained_layers.begin(), start.untrained_layers.end()}));
}

}  // namespace octavo
