#include "orchestrator/model/conventions.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "data/labels/classes.h"
#include "data/statistics.h"
#include "data/tables/column_survey.h"
#include "formats/description.h"
#include "models/model.h"
#include "orchestrator/inputs.h"

namespace octavo {
namespace {

void CopyUnits(const pb::Preprocessing& from, pb::Preprocessing& to) {
  if (from.has_label_mean()) to.set_label_mean(from.label_mean());
  if (from.has_label_std()) to.set_label_std(from.label_std());
  if (from.has_loss_unit()) to.set_loss_unit(from.loss_unit());
  *to.mutable_target_means() = from.target_means();
  *to.mutable_target_stds() = from.target_stds();
}

// Whether the checkpoint's head predicts the same kind of values as the job's.
bool HasUnitsFor(const Workload& w, const pb::Preprocessing& own) {
  const pb::Preprocessing& learned = w.manifest().preprocessing();
  return !w.spec().model().has_cut() &&
         ((own.has_label_mean() && learned.has_label_mean()) ||
          (!own.target_means().empty() && own.target_means_size() == learned.target_means_size()));
}

// The model then gives values as the labels have them.
void LeaveLabelsUnscaled(pb::Preprocessing& scale) {
  if (scale.has_label_mean()) {
    scale.set_loss_unit(scale.label_std());
    scale.set_label_mean(0);
    scale.set_label_std(1);
  }
  double variance = 0;
  for (double& deviation : *scale.mutable_target_stds())
    variance += std::pow(std::exchange(deviation, 1), 2);
  std::ranges::fill(*scale.mutable_target_means(), 0);
  if (variance > 0) scale.set_loss_unit(std::sqrt(variance / scale.target_stds_size()));
}

absl::Status KeepCheckpointScale(Workload& w, const pb::Manifest& earlier) {
  const pb::Data& data = w.spec().data();
  const pb::Preprocessing& own = earlier.preprocessing();
  pb::Preprocessing& learned = *w.manifest().mutable_preprocessing();
  if (HasUnitsFor(w, own)) {
    constexpr double kOtherUnits = 100;
    if (std::abs(learned.label_mean() - own.label_mean()) + learned.label_std() >
            kOtherUnits * own.label_std() &&
        own.loss_unit() == 1)
      return BadInput(
          "data.train has labels of about %.4g, but the checkpoint predicts values of %.4g, give "
          "or take %.4g. Give the labels in its units, or replace its head with model.cut and "
          "model.layers.",
          learned.label_mean(), own.label_mean(), own.label_std());
    CopyUnits(own, learned);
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

// At another input size, the checkpoint's `resize` would no longer mean the same crop.
void KeepCheckpointFraming(Workload& w, const ModelSource& model) {
  const pb::Data earlier = FramingOf(*model.earlier());
  if (w.spec().data().has_resize() || w.spec().data().letterbox()) return;
  pb::Preprocessing& learned = *w.manifest().mutable_preprocessing();
  if (earlier.letterbox() && w.train.set->facts().pixels()) learned.set_inherited_letterbox(true);
  if (earlier.has_resize() && !w.train.set->facts().array && model.KeepsInputShape())
    learned.set_inherited_resize(earlier.resize());
}

bool StatesScale(const ModelConfig& config, const Workload& w) {
  const int64_t channels = InputShape(w.model).back();
  return std::ssize(config.mean) == channels && std::ssize(config.std) == channels &&
         std::ranges::min(config.std) > 0;
}

absl::Status AskForPixelScale(const char* problem, const std::string& hint) {
  return BadInput(
      "data.normalize %s, and weights from elsewhere work only on the scale of pixels that they "
      "were trained with. Set it to imagenet (most of torchvision and timm), unit (0 to 1), signed "
      "(-1 to 1) or bytes (0 to 255, for a model that scales them itself), or give 'mean' and "
      "'std'.%s",
      problem, hint);
}

template <class Numbers>
std::string ScaleText(const Numbers& mean, const Numbers& deviation) {
  return absl::StrFormat("{mean: [%s], std: [%s]}", absl::StrJoin(mean, ", "),
                         absl::StrJoin(deviation, ", "));
}

absl::Status KeepOutsideScale(Workload& w, const ModelConfig& config) {
  pb::Preprocessing& learned = *w.manifest().mutable_preprocessing();
  if (!learned.categories().empty())
    return BadInput(
        "data.train has text in the column %s, and how the model was given that is not known. "
        "Encode it as in the model's training, and save it as numbers.",
        Shown(learned.categories(0).column()));
  if (!learned.pixels() || w.train.set->facts().made_up) return absl::OkStatus();
  const pb::Data& data = w.spec().data();
  // A crop would cut objects out of the picture, and leave masks incomplete.
  const bool may_crop = w.task->labels() != LabelKind::kBoxes &&
                        w.train.set->facts().mask_values.empty() && !w.train.set->facts().array;
  if (const std::optional<int> resize = config.ResizeFor(InputShape(w.model));
      config.is_certain && may_crop && resize && !data.has_resize() && !data.letterbox())
    learned.set_inherited_resize(*resize);
  if (!data.has_normalize() && !(config.is_certain && StatesScale(config, w))) {
    return AskForPixelScale(
        "is missing", StatesScale(config, w) ? absl::StrCat(" ", config.path.string(), " has ",
                                                            ScaleText(config.mean, config.std), ".")
                                             : "");
  }
  if (StatesScale(config, w) && (!data.has_normalize() || Standardizes(data.normalize()))) {
    *learned.mutable_mean() = {config.mean.begin(), config.mean.end()};
    *learned.mutable_std() = {config.std.begin(), config.std.end()};
  }
  return absl::OkStatus();
}

// A new model gets the inputs that its teacher expects. A teacher that cannot be read, or does not
// fit, is reported later.
absl::Status KeepTeacherScale(Workload& w) {
  for (const pb::Stage& stage : w.spec().train().stages()) {
    if (!Distills(stage) || !stage.distill().has_teacher() ||
        !Standardizes(w.spec().data().normalize()))
      continue;
    const absl::StatusOr<Workload> teacher = ReadCheckpointInput(stage.distill().teacher(), {});
    if (teacher.ok() && InputShape(teacher->model).back() == InputShape(w.model).back() &&
        std::ranges::equal(teacher->manifest().preprocessing().columns(),
                           w.manifest().preprocessing().columns()))
      return KeepCheckpointScale(w, teacher->manifest());
  }
  return absl::OkStatus();
}

absl::Status CheckClassOrder(const Workload& w, const ModelConfig& config) {
  constexpr size_t kMostListed = 100;
  const std::vector<std::string> classes(w.manifest().classes().begin(),
                                         w.manifest().classes().end());
  if (!w.spec().model().classes().names().empty() ||
      std::ranges::equal(classes, config.classes, {}, CategoryKey, CategoryKey))
    return absl::OkStatus();
  // Hugging Face writes LABEL_0 and so on for classes without names.
  if (!classes.empty() && config.classes.size() == classes.size() &&
      classes.size() <= kMostListed && config.classes[0] != "LABEL_0" &&
      classes != NumberedClasses(std::ssize(classes))) {
    return BadInput(
        "model.classes must give the order of the model's outputs. %s calls them %s, and the data "
        "has %s. List the data's names in the model's order.",
        config.path.string(), Listed(config.classes, "and", kMostListed),
        Listed(classes, "and", kMostListed));
  }
  // PyTorch and Keras sort class folders as text, and other programs take their names for numbers.
  const pb::Source& data = w.spec().data().train();
  std::vector<std::string> as_text = classes;
  std::ranges::sort(as_text);
  if (!data.has_image_folder() || data.image_folder().has_labels() || as_text == classes)
    return absl::OkStatus();
  return BadInput(
      "model.classes must give the order of the model's outputs, since the class folders are "
      "numbered. If it was trained with torchvision's ImageFolder or with Keras, which sort them "
      "as text:\n  classes: [%s]\nIf the folder's number is the output's:\n  classes: [%s]",
      absl::StrJoin(as_text, ", "), absl::StrJoin(classes, ", "));
}

// For a model from elsewhere that is used whole. One that gets a new head is trained anyway, and
// may adapt to the data's statistics.
absl::Status CheckOutsideModel(const Workload& w, const ModelConfig& config) {
  const pb::Preprocessing& learned = w.manifest().preprocessing();
  if (w.train.set->facts().made_up) return absl::OkStatus();
  if (learned.pixels() && Standardizes(w.spec().data().normalize()) && !StatesScale(config, w))
    return AskForPixelScale("is standardize",
                            " This data has " + ScaleText(learned.mean(), learned.std()) + ".");
  return w.task->embeds() || !w.task->has_labels() ? absl::OkStatus() : CheckClassOrder(w, config);
}

// The last node that does more than reshape.
const Node& LastComputing(const ModelGraph& model) {
  const Node* node = &model.producer(model.outputs()[0]);
  while ((node->op == "reshape" || node->op == "flatten") &&
         model.value(node->inputs[0]).producer >= 0)
    node = &model.producer(node->inputs[0]);
  return *node;
}

// A last activation could not reach standardized labels, half of which are negative.
bool EndsInActivation(const ModelGraph& model) {
  static const std::set<std::string> kBounded = {"clamp", "sigmoid", "tanh"};
  return kBounded.contains(model.producer(model.outputs()[0]).op);
}

}  // namespace

absl::Status KeepInputConventions(Workload& workload, const ModelSource& model) {
  if (model.earlier() != nullptr) {
    KeepCheckpointFraming(workload, model);
    return KeepCheckpointScale(workload, *model.earlier());
  }
  return model.is_from_elsewhere() ? KeepOutsideScale(workload, model.config())
                                   : KeepTeacherScale(workload);
}

absl::Status KeepOutputConventions(Workload& w, const ModelSource& model,
                                   const ModelSource::Start& start) {
  const bool keeps_outside_head = model.is_from_elsewhere() && start.untrained_layers.empty();
  if (keeps_outside_head) RETURN_IF_ERROR(CheckOutsideModel(w, model.config()));

  const bool has_units =
      model.earlier() != nullptr && HasUnitsFor(w, model.earlier()->preprocessing());
  if (!has_units && (keeps_outside_head || EndsInActivation(start.model)))
    LeaveLabelsUnscaled(*w.manifest().mutable_preprocessing());
  if (w.task->labels() == LabelKind::kInput && EndsInActivation(start.model) &&
      Standardizes(w.spec().data().normalize()))
    return BadInput(
        "model ends in an activation that cannot reach its standardized input. Remove that, or "
        "give data.normalize a scale that it reaches.");
  const auto& stages = w.spec().train().stages();
  const auto trains = [&](const pb::Stage& stage) { return w.StepsOf(stage) > 0; };
  for (int i = 0; i < stages.size() && model.box_coding() != nullptr && w.task->has_labels(); ++i) {
    if (trains(stages[i]) && !Distills(stages[i]))
      return BadInput(
          "train.stages.%d trains on labels, but octavo does not have the loss that this detector "
          "was trained with. Give the stage 'distill: true'.",
          i);
  }
  const bool asks_for_new_layers = w.spec().model().has_classes() || w.spec().model().has_cut();
  if (start.untrained_layers.empty() || asks_for_new_layers ||
      std::ranges::any_of(stages, trains) || !w.Quantizes() || w.train.set->facts().made_up)
    return absl::OkStatus();
  return BadInput(
      "train.stages has no stage that trains, but the model's weights do not cover %s for this "
      "job, so its export would be useless. Add a float or qat stage with 'epochs', or keep the "
      "model's own classes and anchors.",
      Listed({start.untrained_layers.begin(), start.untrained_layers.end()}));
}

void KeepMeaningOfOutputs(Workload& workload, const ModelSource& model) {
  pb::Manifest& manifest = workload.manifest();
  const pb::Manifest* earlier = workload.spec().model().has_cut() ? nullptr : model.earlier();
  if (earlier == nullptr && model.is_imported_detector()) {
    std::vector<std::string> classes = model.StatedClasses();
    if (!workload.spec().model().has_classes() && classes.size() == model.config().classes.size())
      classes = model.config().classes;
    manifest.mutable_classes()->Add(classes.begin(), classes.end());
    for (const std::string& id : NumberedClasses(std::ssize(classes)))
      manifest.mutable_preprocessing()->add_category_ids(id);
    return void(manifest.mutable_original_loss()->mutable_detection());
  }
  if (earlier == nullptr) {
    const ModelGraph& draft = model.draft();
    const ValueId output = draft.outputs()[0];
    if (draft.outputs().size() > 1 || draft.shape(output).size() > 2 ||
        DefOf(LastComputing(draft)).gives_probabilities ||
        LastComputing(draft).op == "l2_normalize")
      return;
    if (draft.type(output).columns() == 1)
      return void(manifest.mutable_original_loss()->mutable_mse());
    std::vector<std::string> classes = model.StatedClasses();
    if (!workload.spec().model().has_classes() &&
        (classes.empty() || classes.size() == model.config().classes.size()))
      classes = model.config().classes;
    if (classes.empty()) classes = NumberedClasses(model.config().class_count);
    manifest.mutable_classes()->Add(classes.begin(), classes.end());
    manifest.mutable_original_loss()->mutable_cross_entropy();
    return;
  }
  *manifest.mutable_original_loss() = OutputLoss(*earlier);
  *manifest.mutable_classes() = earlier->classes();
  if (earlier->sigmoid_outputs()) manifest.set_sigmoid_outputs(true);
  const pb::Preprocessing& own = earlier->preprocessing();
  pb::Preprocessing& kept = *manifest.mutable_preprocessing();
  *kept.mutable_mask_values() = own.mask_values();
  *kept.mutable_mask_colours() = own.mask_colours();
  *kept.mutable_category_ids() = own.category_ids();
  *kept.mutable_target_shape() = own.target_shape();
  *kept.mutable_target_columns() = own.target_columns();
  CopyUnits(own, kept);
}

}  // namespace octavo
