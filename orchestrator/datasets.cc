#include "orchestrator/datasets.h"

#include "absl/strings/match.h"
#include "base/text.h"
#include "data/holdout.h"
#include "data/input_checks.h"
#include "data/labels/classes.h"
#include "data/sources/shard_list.h"
#include "data/statistics.h"
#include "data/subset.h"
#include "data/tables/column_survey.h"
#include "formats/description.h"
#include "formats/units.h"
#include "graph/ops/regions.h"
#include "models/model.h"
#include "orchestrator/job/check.h"

namespace octavo {
namespace {

constexpr char kTrainKey[] = "data.train", kValidationKey[] = "data.validation";

template <class List>
std::vector<std::string> Strings(const List& list) {
  return {list.begin(), list.end()};
}

absl::Status Located(const Workload& w, const std::string& key, const absl::Status& status) {
  if (!absl::IsInvalidArgument(status)) return status;
  const bool moved = w.job.PlaceOf(key).ends_with(".safetensors") &&
                     absl::StrContains(status.message(), "No such file");
  return w.job.Locate(
      BadInput("%s%s", status.message(),
               moved ? " If the data has moved, give it with --job or --set." : ""));
}

// Under `holdout` this opens the validation set too.
absl::Status OpenTrainingSet(Workload& w, const DataContext& context) {
  if (w.train.set != nullptr) return absl::OkStatus();
  const pb::Data& data = w.spec().data();
  ASSIGN_OR_RETURN(const DatasetPtr whole, OpenDataset(data.train(), context));
  const Holdout parts =
      data.has_holdout() ? HoldOut(whole, data.holdout(), w.data_version()) : Holdout{whole};
  if (data.has_holdout() && parts.held == nullptr) {
    return BadInput(
        "data.holdout takes none of the %d samples, and a class keeps at least one. Raise it, add "
        "samples, or remove it.",
        whole->size());
  }
  w.train.set = parts.kept;
  if (!data.has_holdout()) return absl::OkStatus();
  w.validation.set = parts.held;
  if (parts.in_blocks && !data.holdout().has_by())
    w.validation.note = "The samples are in time order, so the hold-out is taken from their end.";
  if (!parts.unscored.empty())
    w.validation.notice = "data.holdout cannot score " + Listed(parts.unscored) +
                          ", since training needs all that there is of them. Add samples.";
  return absl::OkStatus();
}

// `names`, each in the letter case in which the data has it.
std::vector<std::string> SpelledLike(std::vector<std::string> names,
                                     const std::vector<std::string>& found) {
  std::map<std::string, std::string> spellings;
  for (const std::string& name : found) spellings[CategoryKey(name)] = name;
  const std::set<std::string> exact(found.begin(), found.end());
  for (std::string& name : names) {
    if (!exact.contains(name) && spellings.contains(CategoryKey(name)))
      name = spellings[CategoryKey(name)];
  }
  return names;
}

// A pretrained model keeps its classes if the data's are among them.
absl::StatusOr<std::vector<std::string>> ClassesFor(const Workload& w, const ModelSource& model) {
  const pb::Model& spec = w.spec().model();
  const std::vector<std::string>& found = w.train.set->facts().classes;
  const std::vector<std::string> own = model.StatedClasses();
  if (model.is_imported_detector() && !spec.has_classes()) {
    const std::vector<std::string> named = SpelledLike(model.config().classes, found);
    if (named.size() == own.size() && PlacesAmong(found, named, "", /*listed=*/false).ok())
      return named;
  }
  if (w.task->labels() == LabelKind::kBoxes && !spec.has_classes()) {
    return model.HadSameLabels() && PlacesAmong(found, own, "", /*listed=*/false).ok() ? own
                                                                                       : found;
  }
  if (const std::vector<std::string> named = SpelledLike(model.config().classes, found);
      !spec.has_classes() && !spec.has_cut() && (own.empty() || own.size() == named.size()) &&
      PlacesAmong(found, named, "", /*listed=*/false).ok())
    return named;
  const bool brings_classes =
      !spec.has_classes() && (model.earlier() != nullptr || (spec.has_onnx() && !spec.has_cut())) &&
      !w.task->embeds();
  const bool may_have_more = model.earlier() != nullptr || w.train.set->facts().mask_values.empty();
  if (brings_classes && may_have_more && PlacesAmong(found, own, "", /*listed=*/false).ok())
    return own;
  if (!brings_classes || model.earlier() != nullptr || own.size() == found.size())
    return ChooseClasses(spec.classes(), found);
  return BadInput(
      "model.onnx has %s, but the training data has %d: %s. To replace its head, set model.classes "
      "to %d.",
      Counted(std::ssize(own), "class"), found.size(), Listed(found), found.size());
}

// Where a sample may have any number of them.
absl::StatusOr<std::vector<std::string>> SeveralClassesFor(const Workload& w,
                                                           const ModelSource& model) {
  const Dataset::Facts& facts = w.train.set->facts();
  const int64_t count = facts.target.back();
  if (w.spec().train().has_class_weights())
    return BadInput(
        "train.class_weights is set, but a sample may have several classes here. Remove it.");
  const std::vector<std::string> stated = model.StatedClasses(),
                                 columns = Strings(facts.table.target_columns());
  if (w.spec().model().has_classes() && std::ssize(stated) != count)
    return BadInput(
        "model.classes has %d, but the data's labels are for %d. Correct it, or remove it.",
        stated.size(), count);
  if (!w.spec().model().classes().names().empty()) {
    if (stated == columns || columns.empty() || !std::ranges::is_permutation(stated, columns))
      return stated;
    return BadInput(
        "model.classes has the label columns in another order. List both in the model's order.");
  }
  return !columns.empty() ? columns : std::ssize(stated) == count ? stated : NumberedClasses(count);
}

absl::Status CheckKeepsRawValues(const pb::Normalize& normalize,
                                 const std::vector<ModelInput>& inputs) {
  const bool changes_nothing = !normalize.has_method() &&
                               std::ranges::count(normalize.mean(), 0) == normalize.mean_size() &&
                               std::ranges::count(normalize.std(), 1) == normalize.std_size();
  if (changes_nothing || !TakesRawValues(inputs)) return absl::OkStatus();
  return BadInput(
      "data.normalize is set, but a model of indices or of several inputs takes its data as it is. "
      "Remove it, and save the arrays as the model takes them.");
}

// Made-up data suits whatever the model gives.
absl::StatusOr<bool> HasMasks(const Workload& w) {
  const Dataset::Facts& facts = w.train.set->facts();
  const ValueId output = w.model.outputs()[0];
  const bool masks =
      !facts.mask_values.empty() || (facts.made_up && w.task->labels() != LabelKind::kBoxes &&
                                     w.model.IsImage(output) && w.model.type(output).rows() > 1);
  if (masks && !w.task->takes_logits())
    return BadInput("train.loss does not suit a class for each pixel. Use cross_entropy or dice.");
  if (!masks && w.spec().train().loss().has_dice())
    return BadInput(
        "train.loss is dice, which needs masks. Use the source segmentation, or cross_entropy.");
  return masks;
}

absl::Status Learn(Workload& w, const ModelSource& model) {
  DataContext context = ContextFor(w, kTrainKey);
  if (!PredictsValues(w.spec().train().loss())) context.classes = model.StatedClasses();
  if (model.earlier() != nullptr) context.known = model.earlier()->preprocessing();
  if (model.earlier() != nullptr &&
      !std::ranges::equal(context.classes, model.earlier()->classes())) {
    context.known.clear_mask_values();
    context.known.clear_mask_colours();
  }
  RETURN_IF_ERROR(CheckNormalize(w.spec().data().normalize(), context.input.back()));
  RETURN_IF_ERROR(CheckKeepsRawValues(w.spec().data().normalize(), context.inputs));
  RETURN_IF_ERROR(OpenTrainingSet(w, context));
  std::vector<std::string> classes;
  if (!context.regression && context.labelled) {
    ASSIGN_OR_RETURN(classes, w.train.set->facts().target.empty() ? ClassesFor(w, model)
                                                                  : SeveralClassesFor(w, model));
  }
  w.manifest().mutable_classes()->Add(classes.begin(), classes.end());
  Pipeline pipeline = PipelineFor(w, kTrainKey);
  if (context.labelled) {
    ASSIGN_OR_RETURN(pipeline.per_pixel, HasMasks(w));
  }
  ASSIGN_OR_RETURN(*w.manifest().mutable_preprocessing(),
                   LearnPreprocessing(w.train.set, pipeline));
  if (!w.spec().train().has_class_weights()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<double> weights,
                   WeighClasses(w.spec().train().class_weights(), *w.train.set, classes));
  w.manifest().mutable_class_weights()->Add(weights.begin(), weights.end());
  return absl::OkStatus();
}

// A job that names the same files twice means to. A folder or a pattern may cover more than meant.
absl::Status CheckShardsAreApart(const pb::Source::Shards& train,
                                 const pb::Source::Shards& scored) {
  const auto learned = ListShards(train.files()).value_or(std::vector<Path>());
  for (const Path& shard : ListShards(scored.files()).value_or(std::vector<Path>())) {
    if (train.files() != scored.files() && std::ranges::binary_search(learned, shard))
      return BadInput(
          "data.validation has %s, which data.train has too. Give that a pattern, such as "
          "train-*.tar, or a folder of its own.",
          shard.string());
  }
  return absl::OkStatus();
}

absl::Status OpenValidationSet(Workload& w) {
  if (w.spec().data().has_holdout()) return OpenTrainingSet(w, ContextFor(w, kTrainKey));
  pb::Source spec = w.spec().data().validation();
  if (spec.has_csv())
    *spec.mutable_csv() = ReadLikeTraining(w.spec().data().train().csv(), spec.csv());
  const pb::Source::Segmentation& masks = w.spec().data().train().segmentation();
  if (spec.has_segmentation() && !spec.segmentation().has_ignore() && masks.has_ignore())
    spec.mutable_segmentation()->set_ignore(masks.ignore());
  if (spec.has_shards() && w.spec().data().train().has_shards())
    RETURN_IF_ERROR(CheckShardsAreApart(w.spec().data().train().shards(), spec.shards()));
  ASSIGN_OR_RETURN(w.validation.set, OpenDataset(spec, ContextFor(w, kValidationKey)));
  return absl::OkStatus();
}

}  // namespace

DataContext ContextFor(const Workload& w, const std::string& key) {
  const pb::Data& data = w.spec().data();
  const bool regression = w.task->labels() == LabelKind::kValue;
  return {.key = key,
          .input = InputShape(w.model),
          .inputs = InputsOf(w.model),
          .seed = static_cast<uint64_t>(w.spec().seed()),
          .classes = PredictsValues(w.spec().train().loss()) ? NumberedClasses(10)
                                                             : Strings(w.manifest().classes()),
          .known = w.manifest().preprocessing(),
          .regression = regression,
          .binary = w.spec().train().loss().has_binary_cross_entropy(),
          .labelled = w.task->reads_labels(),
          .object_masks = w.task->labels() == LabelKind::kBoxes && HasRegions(w.model),
          .skip = data.on_error() == pb::Data::SKIP,
          .holdout =
              key == kTrainKey && data.has_holdout() ? std::optional(data.holdout()) : std::nullopt,
          .version = w.data_version(),
          .budget = w.cache_budget,
          .indexes = w.indexes};
}

Pipeline PipelineFor(const Workload& w, const std::string& key) {
  Pipeline pipeline = {.key = key,
                       .input = InputShape(w.model),
                       .inputs = InputsOf(w.model),
                       .data = w.spec().data(),
                       .preprocessing = w.manifest().preprocessing(),
                       .classes = Strings(w.manifest().classes()),
                       .classes_listed = !w.spec().model().classes().names().empty(),
                       .labelled = !key.empty() && w.task->reads_labels(),
                       .per_pixel = w.task->labels() == LabelKind::kMask,
                       .boxes = w.task->labels() == LabelKind::kBoxes,
                       .object_masks = HasRegions(w.model),
                       .seed = static_cast<uint64_t>(w.spec().seed()),
                       .version = w.data_version(),
                       .budget = w.cache_budget};
  pipeline.data.MergeFrom(FramingOf(w.manifest()));
  if (key != kTrainKey) pipeline.data.clear_augment();
  return pipeline;
}

absl::Status Connect(OpenData& data, const Pipeline& pipeline) {
  const bool pixels = data.set->facts().pixels();
  const std::string name = pipeline.key.empty() ? "The input" : pipeline.key;
  if (pipeline.preprocessing.has_pixels() && pixels != pipeline.preprocessing.pixels()) {
    return BadInput("%s holds %s, but the model is trained on %s. Give it the same kind of data.",
                    name, pixels ? "pixels" : "numbers",
                    pixels ? "numbers" : "pixels (images, or arrays of uint8)");
  }
  if (pipeline.key != kTrainKey) RETURN_IF_ERROR(CheckSameScale(data.set, pipeline, name));
  ASSIGN_OR_RETURN(data.source, NewSource(data.set, pipeline));
  return absl::OkStatus();
}

std::string SamplesPath(const pb::Source& source) {
  if (source.has_csv()) return source.csv().path();
  if (source.has_npy()) return source.npy().inputs();
  if (source.has_coco()) return source.coco().annotations();
  if (source.has_shards()) return ExistingPartOf(source.shards().files());
  if (source.has_yolo()) return source.yolo().images();
  if (source.has_voc()) return source.voc().annotations();
  return source.has_idx() ? source.idx().images() : source.image_folder().path();
}

pb::Source::Csv ReadLikeTraining(const pb::Source::Csv& training, const pb::Source::Csv& own) {
  pb::Source::Csv spec = training;
  spec.clear_label();
  spec.MergeFrom(own);
  return spec;
}

absl::Status CheckPreprocessing(Workload& w) {
  if (w.train.set->facts().made_up) return absl::OkStatus();
  const Pipeline pipeline = PipelineFor(w, kTrainKey);
  RETURN_IF_ERROR(CheckInputs(w.train.set, pipeline));
  ASSIGN_OR_RETURN(const std::string flattened, FindFlattenedFeature(w.train.set, pipeline));
  if (flattened.empty()) return absl::OkStatus();
  const std::string cause = absl::StrFormat(
      "all features share one int8 scale, on which most values of %s are alike", Shown(flattened));
  const pb::Model& model = w.spec().model();
  if (model.has_weights() || model.has_onnx()) {
    w.notices.push_back("In an integer model " + cause +
                        ". Train the float model on standardized features to keep it.");
  } else if (Standardizes(w.spec().data().normalize())) {
    w.notices.push_back("A few extreme values leave the model little to learn from: " + cause +
                        ". If they mark missing readings, as -9999 does, empty those cells.");
  } else if (w.Quantizes() && !w.spec().data().has_normalize() &&
             w.spec().data().train().has_csv()) {
    return BadInput("data.normalize is missing, and %s. Set it to standardize.", cause);
  } else {
    w.notices.push_back("In an integer model " + cause + ". Set data.normalize to standardize.");
  }
  return absl::OkStatus();
}

absl::Status LearnFromData(Workload& workload, const ModelSource& model) {
  return Located(workload, kTrainKey, Learn(workload, model));
}

absl::Status OpenTrainingData(Workload& w) {
  if (w.train.source != nullptr) return absl::OkStatus();
  RETURN_IF_ERROR(Located(w, kTrainKey, OpenTrainingSet(w, ContextFor(w, kTrainKey))));
  return w.job.Locate(Connect(w.train, PipelineFor(w, kTrainKey)));
}

absl::Status OpenValidationData(Workload& w) {
  if (w.validation.source != nullptr || w.spec().data().scored_case() == pb::Data::SCORED_NOT_SET)
    return absl::OkStatus();
  RETURN_IF_ERROR(
      Located(w, w.spec().data().has_holdout() ? kTrainKey : kValidationKey, OpenValidationSet(w)));
  return w.job.Locate(Connect(w.validation, PipelineFor(w, kValidationKey)));
}

absl::Status OpenProbe(Workload& w) {
  constexpr double kMultiplyAdds = 1e10;
  constexpr int64_t kFewest = 128, kMost = 2048;
  if (w.probe.source != nullptr) return absl::OkStatus();
  w.probe.set = Limited((w.task->has_labels() ? w.train : w.validation).set,
                        SamplesWithin(w.model, kMultiplyAdds, kFewest, kMost));
  Pipeline pipeline = PipelineFor(w, kTrainKey);
  pipeline.data.clear_augment();
  pipeline.budget = nullptr;
  return w.job.Locate(Connect(w.probe, pipeline));
}

}  // namespace octavo
