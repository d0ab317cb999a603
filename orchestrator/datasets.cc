#include "orchestrator/datasets.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/text.h"
#include "data/classes.h"
#include "data/images/image_file.h"
#include "data/npy_file.h"
#include "data/statistics.h"
#include "data/subset.h"
#include "graph/model.h"
#include "orchestrator/job/check.h"

namespace octavo {
namespace {

constexpr char kTrainKey[] = "data.train", kValidationKey[] = "data.validation";

template <class List>
std::vector<std::string> Strings(const List& list) {
  return {list.begin(), list.end()};
}

DataContext ContextFor(const Workload& w, const std::string& key) {
  const pb::Preprocessing& preprocessing = w.manifest().preprocessing();
  const bool regression = w.spec().train().loss().has_mse();
  return {.key = key,
          .input = InputShape(w.model),
          .seed = static_cast<uint64_t>(w.spec().seed()),
          .classes = regression ? NumberedClasses(10) : Strings(w.manifest().classes()),
          .columns = Strings(preprocessing.columns()),
          .regression = regression,
          .skip = w.spec().data().on_error() == pb::Data::SKIP,
          .bytes_are_values = preprocessing.has_pixels() && !preprocessing.pixels(),
          .indexes = w.indexes};
}

Pipeline PipelineFor(const Workload& w, const std::string& key) {
  Pipeline pipeline = {.key = key,
                       .input = InputShape(w.model),
                       .data = w.spec().data(),
                       .preprocessing = w.manifest().preprocessing(),
                       .classes = Strings(w.manifest().classes()),
                       .classes_listed = !w.spec().model().classes().names().empty(),
                       .labelled = !key.empty(),
                       .per_pixel = IsSegmentation(w.manifest()),
                       .boxes = IsDetection(w.spec()),
                       .seed = static_cast<uint64_t>(w.spec().seed()),
                       .budget = w.cache_budget};
  if (key != kTrainKey) pipeline.data.clear_augment();
  return pipeline;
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
  const Holdout parts = data.has_holdout() ? HoldOut(whole, data.holdout()) : Holdout{whole};
  if (data.has_holdout() && parts.held == nullptr) {
    return BadInput(
        "data.holdout takes none of the %d samples, and a class keeps at least one. Raise it, add "
        "samples, or remove it.",
        whole->size());
  }
  w.train.set = parts.kept;
  if (data.has_holdout()) w.validation.set = parts.held;
  return absl::OkStatus();
}

absl::Status Connect(OpenData& data, const Pipeline& pipeline) {
  const bool pixels = data.set->facts().pixels();
  if (pipeline.preprocessing.has_pixels() && pixels != pipeline.preprocessing.pixels()) {
    return BadInput("%s holds %s, but the model is trained on %s. Give it the same kind of data.",
                    pipeline.labelled ? pipeline.key : "The input", pixels ? "pixels" : "numbers",
                    pixels ? "numbers" : "pixels (images, or arrays of uint8)");
  }
  ASSIGN_OR_RETURN(data.source, NewSource(data.set, pipeline));
  return absl::OkStatus();
}

// A pretrained model keeps its classes if the data's are among them.
absl::StatusOr<std::vector<std::string>> ClassesFor(const Workload& w, const ModelSource& model) {
  const pb::Model& spec = w.spec().model();
  const std::vector<std::string>& found = w.train.set->facts().classes;
  const std::vector<std::string> own = model.StatedClasses();
  if (IsDetection(w.spec()) && !spec.has_classes()) {
    const bool was_detector = model.earlier() != nullptr && IsDetection(model.earlier()->job());
    return was_detector && PlacesAmong(found, own, "", /*listed=*/false).ok() ? own : found;
  }
  const bool brings_classes =
      !spec.has_classes() && (model.earlier() != nullptr || (spec.has_onnx() && !spec.has_cut())) &&
      !w.spec().train().loss().has_arcface();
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

// Made-up data suits whatever the model gives.
absl::StatusOr<bool> HasMasks(const Workload& w) {
  const Dataset::Facts& facts = w.train.set->facts();
  const Shape output = w.model.shape(w.model.outputs()[0]);
  const bool masks =
      !facts.mask_values.empty() ||
      (facts.made_up && !IsDetection(w.spec()) && output.size() == 4 && output[1] * output[2] > 1);
  const pb::Loss& loss = w.spec().train().loss();
  if (masks && (loss.has_mse() || loss.has_arcface()))
    return BadInput("train.loss does not suit a class for each pixel. Use cross_entropy or dice.");
  if (!masks && loss.has_dice())
    return BadInput(
        "train.loss is dice, which needs masks. Use the source segmentation, or cross_entropy.");
  return masks;
}

// Where the job does not say how to scale, an earlier run's weights bring their own way.
void Inherit(const pb::Preprocessing& earlier, const pb::Data& data, pb::Preprocessing& learned) {
  if (!data.has_normalize()) {
    *learned.mutable_mean() = earlier.mean();
    *learned.mutable_std() = earlier.std();
  }
  if (!earlier.has_label_mean() || !learned.has_label_mean()) return;
  learned.set_label_mean(earlier.label_mean());
  learned.set_label_std(earlier.label_std());
}

absl::Status Learn(Workload& w, const ModelSource& model) {
  DataContext context = ContextFor(w, kTrainKey);
  if (!context.regression) context.classes = model.StatedClasses();
  if (model.earlier() != nullptr)
    context.columns = Strings(model.earlier()->preprocessing().columns());
  RETURN_IF_ERROR(CheckNormalize(w.spec().data().normalize(), context.input.back()));
  RETURN_IF_ERROR(OpenTrainingSet(w, context));
  std::vector<std::string> classes;
  if (!context.regression) {
    ASSIGN_OR_RETURN(classes, ClassesFor(w, model));
  }
  w.manifest().mutable_classes()->Add(classes.begin(), classes.end());
  Pipeline pipeline = PipelineFor(w, kTrainKey);
  ASSIGN_OR_RETURN(pipeline.per_pixel, HasMasks(w));
  ASSIGN_OR_RETURN(pb::Preprocessing learned, LearnPreprocessing(w.train.set, pipeline));
  if (model.earlier() != nullptr)
    Inherit(model.earlier()->preprocessing(), w.spec().data(), learned);
  *w.manifest().mutable_preprocessing() = std::move(learned);
  if (!w.spec().train().has_class_weights()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<double> weights,
                   WeighClasses(w.spec().train().class_weights(), *w.train.set, classes));
  w.manifest().mutable_class_weights()->Add(weights.begin(), weights.end());
  return absl::OkStatus();
}

// A second table is read like the first, where it does not say otherwise.
pb::Source::Csv ReadLikeTraining(const Workload& w, const pb::Source::Csv& own) {
  pb::Source::Csv spec = w.spec().data().train().csv();
  spec.clear_label();
  spec.MergeFrom(own);
  return spec;
}

absl::Status OpenValidationSet(Workload& w) {
  if (w.spec().data().has_holdout()) return OpenTrainingSet(w, ContextFor(w, kTrainKey));
  pb::Source spec = w.spec().data().validation();
  if (spec.has_csv()) *spec.mutable_csv() = ReadLikeTraining(w, spec.csv());
  const pb::Source::Segmentation& masks = w.spec().data().train().segmentation();
  if (spec.has_segmentation() && !spec.segmentation().has_ignore() && masks.has_ignore())
    spec.mutable_segmentation()->set_ignore(masks.ignore());
  ASSIGN_OR_RETURN(w.validation.set, OpenDataset(spec, ContextFor(w, kValidationKey)));
  return absl::OkStatus();
}

absl::StatusOr<OpenData> OpenArrayInput(const Workload& w, const Path& path) {
  ASSIGN_OR_RETURN(const NpyFile array, NpyFile::Open(path));
  Pipeline pipeline = PipelineFor(w, "");
  const bool pixels = pipeline.preprocessing.pixels();
  if (pixels && array.dtype() != "float32" && array.dtype() != "uint8") {
    return BadInput(
        "%s holds values of type %s. Save it with .astype(numpy.float32) if it is normalized, or "
        "with .astype(numpy.uint8) if it is pixels from 0 to 255.",
        path.string(), array.dtype());
  }
  pb::Source::Npy spec;
  spec.set_inputs(path);
  OpenData data;
  ASSIGN_OR_RETURN(data.set, OpenNpy(spec, ContextFor(w, "")));
  if (array.dtype() == "float32") {
    if (!pixels && pipeline.preprocessing.mean_size() + pipeline.preprocessing.std_size() > 0) {
      data.notice = path.string() +
                    " is float32, so it counts as normalized already. To have it normalized as in "
                    "training, save it as float64.";
    }
    pipeline.preprocessing.Clear();
    pipeline.data.clear_resize();
  }
  RETURN_IF_ERROR(Connect(data, pipeline));
  return data;
}

}  // namespace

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

absl::StatusOr<OpenData> OpenInput(const Workload& w, const Path& path) {
  std::string start;
  if (!IsFolder(path)) {
    ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
    RETURN_IF_ERROR(file.Read(0, std::min<int64_t>(file.size(), 16), start));
  }
  const std::string extension = absl::AsciiStrToLower(path.extension().string());
  if (!IsFolder(path) && (start.starts_with("\x93NUMPY") || extension.starts_with(".np")))
    return OpenArrayInput(w, path);
  const bool images = IsFolder(path) || FormatOf(start) != ImageFormat::kNone ||
                      (w.manifest().preprocessing().pixels() && extension != ".csv");
  pb::Source::Csv table;
  table.set_path(path);
  OpenData data;
  ASSIGN_OR_RETURN(data.set, images ? OpenImages(path, ContextFor(w, ""))
                                    : OpenCsv(ReadLikeTraining(w, table), ContextFor(w, "")));
  RETURN_IF_ERROR(Connect(data, PipelineFor(w, "")));
  return data;
}

}  // namespace octavo
