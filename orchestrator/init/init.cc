#include "orchestrator/init/init.h"

#include "base/text.h"
#include "data/classes.h"
#include "data/images/image_file.h"
#include "data/subset.h"
#include "orchestrator/init/job_text.h"

namespace octavo {
namespace {

// Photographs are scaled down to a size that trains in minutes on a CPU.
absl::Status ChooseImageInput(const DatasetPtr& set, Draft& draft) {
  const bool masks = !set->facts().mask_values.empty();
  const DatasetPtr some = Limited(set, 32);
  std::vector<int> sides;
  int channels = 1;
  absl::Status broken;
  std::string buffer;
  Picture picture;
  for (int64_t i = 0; i < some->size(); ++i) {
    absl::StatusOr<ImageFile> file = ImageFile::Open(some->File(i), buffer);
    const absl::Status read =
        file.ok() ? file->Decode(AllOf(file->Reduce(8)), picture) : file.status();
    broken.Update(read);
    if (!read.ok()) continue;
    sides.push_back(std::min(file->size().width, file->size().height));
    if (picture.channels() > 2) channels = 3;
  }
  if (sides.empty()) return broken;
  if (!broken.ok() && !draft.skip) draft.Skip(broken);
  std::ranges::sort(sides);
  const int typical = sides[sides.size() / 2];
  const int side = draft.boxes() ? std::clamp(typical / 32 * 32, 64, 256)
                   : masks       ? std::clamp(typical / 16 * 16, 32, 256)
                                 : std::min(typical, 96);
  draft.photographs = typical > side && !masks;
  draft.input = {side, side, channels};
  return absl::OkStatus();
}

absl::Status ChooseInput(const DatasetPtr& set, Draft& draft) {
  if (!set->facts().array) return ChooseImageInput(set, draft);
  draft.input = set->facts().array->shape;
  if (draft.input.size() == 1 || draft.input[0] > 4 || draft.input[2] <= 4) return absl::OkStatus();
  return BadInput(
      "%s has samples of %s, which look like channels first. Save it after .transpose(0, 2, 3, 1).",
      set->File(0).string(), ToString(draft.input));
}

// Opens the data as the job will; with broken samples skipped if that is what it takes, and few
// rows are lost.
absl::StatusOr<DatasetPtr> OpenSomehow(const pb::Source& spec, DataContext context, Draft& draft) {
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

absl::Status CheckValidation(const pb::Source& spec, const Dataset& train, Draft& draft) {
  const DataContext context = {.input = draft.input,
                               .classes = train.facts().classes,
                               .columns = train.facts().columns,
                               .regression = draft.data.regression,
                               .bytes_are_values = !train.facts().pixels()};
  pb::Source like_training = spec;
  if (spec.has_csv()) {
    *like_training.mutable_csv() = draft.data.train.csv();
    like_training.mutable_csv()->MergeFrom(spec.csv());
  }
  ASSIGN_OR_RETURN(const DatasetPtr set, OpenSomehow(like_training, context, draft));
  return context.regression
             ? absl::OkStatus()
             : PlacesAmong(set->facts().classes, train.facts().classes, "it", /*listed=*/false)
                   .status();
}

}  // namespace

absl::StatusOr<InitResult> Init(const Path& path, const std::string& label, const Path& job) {
  if (Exists(job))
    return BadInput("%s exists. Name another file with -o, or remove it.", job.string());
  if (!IsUtf8(Absolute(path)))
    return BadInput("The path %s is not UTF-8 text, so no job can hold it. Rename it.",
                    Shown(path));
  Draft draft;
  ASSIGN_OR_RETURN(draft.data, Recognize(Absolute(path), label));
  ASSIGN_OR_RETURN(DatasetPtr set,
                   OpenSomehow(draft.data.train, {.regression = draft.data.regression}, draft));
  if (MarksVoid(set->facts().mask_values)) {
    draft.data.train.mutable_segmentation()->set_ignore(UINT8_MAX);
    if (draft.data.validation && draft.data.validation->has_segmentation())
      draft.data.validation->mutable_segmentation()->set_ignore(UINT8_MAX);
    draft.data.notes.emplace_back("Pixels of 255 in the masks are left out.");
    ASSIGN_OR_RETURN(set, OpenSomehow(draft.data.train, {}, draft));
  }
  draft.facts = set->facts();
  std::ranges::copy(draft.facts.notices, std::back_inserter(draft.data.notes));
  if (!draft.data.regression && !draft.boxes())
    RETURN_IF_ERROR(ChooseClasses({}, draft.facts.classes).status());
  RETURN_IF_ERROR(ChooseInput(set, draft));
  if (const absl::Status usable = draft.data.validation
                                      ? CheckValidation(*draft.data.validation, *set, draft)
                                      : absl::OkStatus();
      !usable.ok()) {
    draft.data.notes.push_back(
        absl::StrCat("The data beside it cannot be scored: ", usable.message()));
    draft.data.validation.reset();
  }
  draft.holdout = !draft.data.validation && HoldOut(set, Draft::kHoldout).held != nullptr;
  RETURN_IF_ERROR(WriteFile(job, JobText(draft, Absolute(job).parent_path())));
  return InitResult{draft.Summary(), draft.data.notes};
}

}  // namespace octavo
