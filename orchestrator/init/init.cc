#include "orchestrator/init/init.h"

#include "base/text.h"
#include "data/holdout.h"
#include "data/images/image_file.h"
#include "data/labels/classes.h"
#include "data/subset.h"
#include "data/tables/cells.h"
#include "data/tables/table_file.h"
#include "orchestrator/datasets.h"
#include "orchestrator/init/job_text.h"
#include "orchestrator/init/starting_model.h"
#include "orchestrator/preflight/duration.h"

namespace octavo {
namespace {

// For a model from scratch, photographs are scaled down to a size that trains in minutes on a CPU.
absl::Status ChooseImageInput(const DatasetPtr& set, Draft& draft) {
  const bool masks = !set->facts().mask_values.empty();
  const DatasetPtr some = Limited(set, 32);
  std::vector<int> sides;
  std::vector<double> objects;
  int channels = 1;
  absl::Status broken;
  std::string buffer;
  Picture picture;
  for (int64_t i = 0; i < some->size(); ++i) {
    absl::StatusOr<ImageFile> file = ImageFile::Open(some->PlaceOfImage(i), buffer);
    const Size size = file.ok() ? file->size() : Size();
    const absl::Status read =
        file.ok() ? file->Decode(AllOf(file->Reduce(8)), picture) : file.status();
    broken.Update(read);
    if (!read.ok()) continue;
    sides.push_back(std::min(size.width, size.height));
    draft.has_wide_pixels |= file->bits() > 8;
    const Dataset::Annotated boxes = some->Boxes(i);
    for (const Annotation& object : boxes.annotations) {
      const double area =
          object.box.area() * (boxes.in_shares ? 1.0 * size.width * size.height : 1);
      objects.push_back(std::sqrt(area) / std::max(size.width, size.height));
    }
    if (picture.channels() > 2) channels = 3;
  }
  if (sides.empty()) return broken;
  if (!broken.ok() && !draft.skip) draft.Skip(broken);
  std::ranges::sort(sides);
  constexpr int kThumbnailSide = 96;
  const int typical = sides[sides.size() / 2];
  const int side = draft.boxes() ? std::clamp(typical / 32 * 32, 64, 256)
                   : masks       ? std::clamp(typical / 16 * 16, 32, 256)
                                 : std::min(typical, kThumbnailSide);
  draft.typical_side = typical;
  draft.photographs = typical > kThumbnailSide && !masks;
  std::ranges::sort(objects);
  if (!objects.empty()) draft.small_object = objects[objects.size() / 30];
  draft.input = {side, side, channels};
  return absl::OkStatus();
}

absl::Status ChooseInput(const DatasetPtr& set, Draft& draft) {
  if (!set->facts().array) return ChooseImageInput(set, draft);
  draft.input = set->facts().array->shape;
  if (draft.facts.target.size() > 1)
    return BadInput(
        "%s has labels of %s for each sample, and init writes no network for those. Write the job "
        "by hand, with the loss mse.",
        draft.data.train.npy().labels(), ToString(draft.facts.target));
  if (draft.input.size() == 2 && !draft.data.train.has_csv()) {
    draft.data.notes.push_back(
        absl::StrFormat("A sample is taken to be %d steps in time, of %s. If it is the other way "
                        "round, save it after .transpose(0, 2, 1).",
                        draft.input[0], Counted(draft.input[1], "channel")));
  }
  if (draft.input.size() < 3 || draft.input[0] > 4 || draft.input[2] <= 4) return absl::OkStatus();
  return BadInput(
      "%s has samples of %s, which look like channels first. Save it after .transpose(0, 2, 3, 1).",
      set->File(0).string(), ToString(draft.input));
}

// Opens the data as the job will; with broken samples skipped if that is what it takes, and few
// rows are lost.
absl::StatusOr<DatasetPtr> OpenSomehow(const pb::Source& spec, DataContext context, Draft& draft) {
  context.indexes = std::make_shared<pb::Indexes>();
  const absl::StatusOr<DatasetPtr> whole = OpenDataset(spec, context);
  if (whole.ok()) return whole;
  context.skip = true;
  const absl::StatusOr<DatasetPtr> rest = OpenDataset(spec, context);
  if (!rest.ok()) return whole;
  constexpr int64_t kFew = 10;
  int64_t lost = 0;
  for (int64_t i = 0; i < (*rest)->size(); ++i) lost += std::isnan((*rest)->Label(i)) ? 1 : 0;
  if (lost * kFew > (*rest)->size()) return whole;
  if (!draft.skip) draft.Skip(whole.status());
  return rest;
}

// Skipping broken samples must not cost a whole class.
absl::Status CheckKeepsClasses(const DatasetPtr& set, const Draft& draft) {
  if (!draft.skip || !draft.has_one_class_each()) return absl::OkStatus();
  std::set<std::string> lost(draft.facts.classes.begin(), draft.facts.classes.end());
  if (const pb::Source::Csv& csv = draft.data.train.csv(); draft.data.train.has_csv()) {
    ASSIGN_OR_RETURN(const TableFile table, TableFile::Open(csv, csv.label(0)));
    ASSIGN_OR_RETURN(const int column, table.header.Find(csv.label(0)));
    RETURN_IF_ERROR(table.ForEachRow([&](const CsvReader& row) {
      const std::string label = ClassIn(CellOf(row.cells(), column));
      if (row.cells().size() == table.header.names.size() && !IsMissingLabel(label, {}))
        lost.insert(label);
      return absl::OkStatus();
    }));
  }
  std::set<std::string> kept;
  std::string buffer;
  for (int64_t i = 0; i < set->size(); ++i) {
    for (const int place : set->ClassesIn(i)) {
      const std::string key = ClassKey(draft.facts.classes[place]);
      if (!kept.contains(key) &&
          (set->facts().array || ImageFile::Open(set->PlaceOfImage(i), buffer).ok()))
        kept.insert(key);
    }
  }
  std::erase_if(lost, [&](const std::string& name) { return kept.contains(ClassKey(name)); });
  if (lost.empty()) return absl::OkStatus();
  return BadInput("No sample of %s can be read, so a model would not learn it. %s",
                  Listed({lost.begin(), lost.end()}), draft.first_broken);
}

// Keeps the data that lies beside the training data, if it can be scored.
absl::Status SettleValidation(Draft& draft) {
  if (!draft.data.validation) return absl::OkStatus();
  DataContext context = {.input = draft.input,
                         .classes = draft.facts.classes,
                         .known = draft.facts.table,
                         .regression = draft.data.regression,
                         .binary = draft.data.multi_label};
  *context.known.mutable_target_shape() = {draft.facts.target.begin(), draft.facts.target.end()};
  context.known.set_pixels(draft.facts.pixels());
  *context.known.mutable_mask_values() = {draft.facts.mask_values.begin(),
                                          draft.facts.mask_values.end()};
  *context.known.mutable_mask_colours() = {draft.facts.mask_colours.begin(),
                                           draft.facts.mask_colours.end()};
  pb::Source spec = *draft.data.validation;
  if (spec.has_csv()) *spec.mutable_csv() = ReadLikeTraining(draft.data.train.csv(), spec.csv());
  if (spec.has_csv() && !spec.csv().has_fill() && !OpenDataset(spec, context).ok()) {
    // It may have gaps, or categories that the training data lacks.
    pb::Source filled = spec;
    filled.mutable_csv()->mutable_fill()->set_method(pb::Source::Csv::Fill::MEAN);
    if (OpenDataset(filled, context).ok()) {
      *draft.data.train.mutable_csv()->mutable_fill() = filled.csv().fill();
      spec = filled;
    }
  }
  const absl::StatusOr<DatasetPtr> set = OpenSomehow(spec, context, draft);
  if (!set.ok()) {
    draft.data.notes.push_back(
        absl::StrCat("The data beside it cannot be scored: ", set.status().message()));
    draft.data.validation.reset();
    return absl::OkStatus();
  }
  std::vector<std::string> missing = (*set)->facts().classes;
  std::erase_if(missing, [&](const std::string& name) {
    return context.regression || PlacesAmong({name}, context.classes, "", /*listed=*/false).ok();
  });
  if (missing.empty()) return absl::OkStatus();
  if (missing.size() == (*set)->facts().classes.size() && missing.size() == 1) {
    draft.data.notes.push_back("The data beside it has no labels but " + Listed(missing) +
                               ", and is not scored.");
    draft.data.validation.reset();
    return absl::OkStatus();
  }
  return BadInput(
      "The data to score has %s, which the training data lacks. Spell the classes alike, move "
      "samples of them to the training data, or name only that data.",
      Listed(missing));
}

// By the groups that a column names, unless that leaves a class unscored.
absl::Status ChooseHoldout(const DatasetPtr& set, const DataContext& context, Draft& draft) {
  if (!draft.data.group_column.empty()) {
    DataContext grouped = {.regression = context.regression,
                           .binary = context.binary,
                           .skip = draft.skip,
                           .holdout = context.holdout};
    grouped.holdout->mutable_by()->set_column(draft.data.group_column);
    ASSIGN_OR_RETURN(const DatasetPtr whole, OpenDataset(draft.data.train, grouped));
    if (const Holdout parts = HoldOut(whole, *grouped.holdout);
        parts.held != nullptr && parts.unscored.empty()) {
      draft.holdout = grouped.holdout;
      draft.data.notes.push_back("The hold-out keeps the samples of each " +
                                 Shown(draft.data.group_column) + " together.");
      return absl::OkStatus();
    }
  }
  const Holdout parts = HoldOut(set, *context.holdout);
  if (parts.held == nullptr) return absl::OkStatus();
  draft.holdout = context.holdout;
  if (parts.in_blocks) draft.holdout->mutable_by()->set_method(pb::Data::Holdout::By::BLOCK);
  return absl::OkStatus();
}

// A recording is the rows of one group or, in a file that is sorted by class, of one class.
absl::Status ChooseWindow(const Dataset& rows, int length, Draft& draft) {
  if (!draft.data.train.has_csv())
    return BadInput("--window is for the rows of a CSV file. Leave it out.");
  pb::Source::Csv& csv = *draft.data.train.mutable_csv();
  csv.mutable_window()->set_rows(length);
  int64_t runs = 0;
  double last = NAN;
  for (int64_t i = 0; i < rows.size(); ++i) {
    if (!std::isnan(rows.Label(i)) && std::exchange(last, rows.Label(i)) != rows.Label(i)) ++runs;
  }
  if (!draft.data.group_column.empty()) {
    csv.mutable_window()->set_within(draft.data.group_column);
  } else if (runs == std::ssize(rows.facts().classes)) {
    csv.mutable_window()->set_within(csv.label(0));
  }
  return absl::OkStatus();
}

bool HasRareClass(const Dataset& set) {
  constexpr int64_t kRare = 5;
  std::vector<int64_t> counts(set.facts().classes.size());
  for (int64_t i = 0; i < set.size(); ++i) {
    for (const int place : set.ClassesIn(i)) ++counts[place];
  }
  return !counts.empty() && kRare * std::ranges::min(counts) < std::ranges::max(counts);
}

}  // namespace

absl::StatusOr<InitResult> Init(const InitRequest& request) {
  const Path &path = request.data, &job = request.job;
  const TableHints& hints = request.hints;
  constexpr double kHeldFraction = 0.2;
  if (Exists(job))
    return BadInput("%s exists. Name another file with -o, or remove it.", job.string());
  if (!IsUtf8(Absolute(path)))
    return BadInput("The path %s is not UTF-8 text, so no job can hold it. Rename it.",
                    Shown(path));
  Draft draft;
  ASSIGN_OR_RETURN(draft.data, Recognize(Absolute(path), hints));
  DataContext context = {.regression = draft.data.regression,
                         .binary = draft.data.multi_label,
                         .holdout = pb::Data::Holdout()};
  context.holdout->set_fraction(kHeldFraction);
  ASSIGN_OR_RETURN(DatasetPtr set, OpenSomehow(draft.data.train, context, draft));
  if (hints.window > 0) {
    RETURN_IF_ERROR(ChooseWindow(*set, hints.window, draft));
    ASSIGN_OR_RETURN(set, OpenSomehow(draft.data.train, context, draft));
  } else if (draft.data.train.has_csv() && set->facts().in_time_order) {
    draft.data.notes.emplace_back(
        "The rows are in time order. To learn from several at a time: octavo init --window ROWS");
  }
  draft.facts = set->facts();
  std::ranges::copy(draft.facts.notices, std::back_inserter(draft.data.notes));
  RETURN_IF_ERROR(ChooseInput(set, draft));
  RETURN_IF_ERROR(CheckKeepsClasses(set, draft));
  if (!draft.data.regression && !draft.data.multi_label && !draft.boxes())
    RETURN_IF_ERROR(ChooseClasses({}, draft.facts.classes).status());
  RETURN_IF_ERROR(SettleValidation(draft));
  if (!draft.data.validation) RETURN_IF_ERROR(ChooseHoldout(set, context, draft));
  draft.has_rare_class = draft.has_one_class_each() && HasRareClass(*set);
  RETURN_IF_ERROR(ChooseModel(request, draft));
  absl::StatusOr<Workload> workload = WorkloadOfDraft(draft, job);
  const absl::StatusOr<double> seconds =
      workload.ok() ? EstimateDuration(*std::move(workload)) : workload.status();
  // A fault of the data is for `train` to report, once the user has seen the job.
  if (!request.model.empty() || !request.normalize.empty()) RETURN_IF_ERROR(seconds.status());
  RETURN_IF_ERROR(WriteFile(job, JobText(draft, Absolute(job).parent_path())));
  InitResult result = {SummaryOf(draft), draft.data.notes, draft.model.weights + draft.model.onnx};
  if (seconds.ok()) {
    result.seconds = *seconds;
  } else {
    result.notes.push_back(absl::StrCat("The job needs a change: ", seconds.status().message()));
  }
  return result;
}

}  // namespace octavo
