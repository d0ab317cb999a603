#include "orchestrator/init/recognize.h"

#include <algorithm>

#include "base/text.h"
#include "data/sources/file_names.h"
#include "data/sources/listing.h"
#include "data/sources/npy_file.h"
#include "data/sources/npy_labels.h"
#include "data/sources/npz.h"
#include "data/sources/shard_list.h"
#include "data/tables/table_file.h"
#include "orchestrator/init/recognize_boxes.h"
#include "orchestrator/init/recognize_coco.h"
#include "orchestrator/init/recognize_images.h"
#include "orchestrator/init/recognize_shards.h"
#include "orchestrator/init/table_survey.h"

namespace octavo {
namespace {

bool IsTable(const Path& path) {
  const Path plain = HasWord(path.extension(), {"gz"}) ? path.stem() : path;
  return !IsFolder(path) && HasWord(plain.extension(), {"csv", "tsv"});
}
bool IsArray(const Path& path) { return HasWord(path.extension(), {"npy"}); }
bool IsIdx(const Path& path) { return HasWord(path, {"idx1", "idx3", "idx4", "ubyte"}); }

// A competition's test file has all columns but the label. Empty if it lacks none, or several.
std::string WithheldColumn(const Splits& splits, const std::string& encoding) {
  const auto names_in = [&](const Path& path) {
    pb::Source::Csv spec;
    spec.set_path(path);
    if (!encoding.empty()) spec.set_encoding(encoding);
    const absl::StatusOr<TableFile> table = TableFile::Open(spec, "");
    return table.ok() ? table->header.names : std::vector<std::string>();
  };
  std::vector<std::string> withheld = names_in(splits.train);
  const std::vector<std::string> given = names_in(splits.scored);
  const std::set<std::string> known(given.begin(), given.end());
  std::erase_if(withheld, [&](const std::string& name) { return known.contains(name); });
  return withheld.size() == 1 ? withheld[0] : "";
}

absl::StatusOr<Recognized> FromTables(const Paths& tables, TableHints hints) {
  ASSIGN_OR_RETURN(const Splits splits, FindSplits(tables));
  const bool may_be_withheld = hints.label.empty() && !splits.scored.empty();
  if (may_be_withheld) hints.label = WithheldColumn(splits, hints.encoding);
  ASSIGN_OR_RETURN(Recognized found, SurveyTable(splits.train, hints));
  if (may_be_withheld && !hints.label.empty()) {
    found.notes.push_back("The label is taken to be " + Shown(hints.label) +
                          ", the one column that " + Shown(splits.scored.filename()) + " lacks.");
    return found;
  }
  if (splits.scored.empty()) return found;
  pb::Source::Csv& csv = *found.validation.emplace().mutable_csv();
  csv.set_path(splits.scored);
  *csv.mutable_label() = found.train.csv().label();
  return found;
}

// The labels whose name has the most in common with that of the samples.
Path LabelsFor(const Path& samples, const Paths& labels) {
  return std::ranges::max(labels, {}, [&](const Path& path) {
    return std::pair(ScoredSplitRank(path) == ScoredSplitRank(samples),
                     NamesTrainingSplit(path) == NamesTrainingSplit(samples));
  });
}

// Whether they are values, or any number of classes for each sample.
absl::Status SurveyLabels(const Path& labels, Recognized& found) {
  ASSIGN_OR_RETURN(const NpyFile array, NpyFile::Open(labels));
  LabelSurvey survey;
  bool are_truths = true;
  for (int64_t i = 0; !array.is_text() && i < Elements(array.shape()); ++i) {
    if (std::isnan(array.Number(i))) continue;
    survey.See(array.Number(i));
    are_truths &= array.Number(i) == 0 || array.Number(i) == 1;
  }
  const bool are_arrays = array.shape().size() == 2 && HasSeveralClasses(array);
  found.multi_label = are_arrays && are_truths;
  found.regression = survey.AreValues() || (are_arrays && !are_truths);
  return absl::OkStatus();
}

// `chosen` is the file that the user named, if any.
absl::StatusOr<Recognized> FromArrays(const Paths& files, const Path& chosen) {
  const Paths labels = Those(files, IsNamedAsLabels),
              samples = Those(files, std::not_fn(IsNamedAsLabels));
  if (labels.empty() || samples.empty()) {
    return BadInput(
        "%s: samples and labels are two arrays side by side. Give the labels' name the word "
        "'labels' or 'y', as in x_train.npy and y_train.npy. For an autoencoder, write a job with "
        "the loss reconstruction.",
        files[0].parent_path().string());
  }
  absl::StatusOr<Splits> splits = FindSplits(samples);
  if (!chosen.empty() && !IsNamedAsLabels(chosen) && !(splits.ok() && splits->train == chosen))
    splits = Splits{chosen};
  RETURN_IF_ERROR(splits.status());
  const auto source = [&](const Path& path) {
    pb::Source spec;
    if (IsArray(path) || IsNpz(path.parent_path())) {
      spec.mutable_npy()->set_inputs(path);
      spec.mutable_npy()->set_labels(LabelsFor(path, labels));
    } else {
      spec.mutable_idx()->set_images(path);
      spec.mutable_idx()->set_labels(LabelsFor(path, labels));
    }
    return spec;
  };
  Recognized found = {source(splits->train)};
  if (!splits->scored.empty()) found.validation = source(splits->scored);
  if (found.train.has_npy()) RETURN_IF_ERROR(SurveyLabels(found.train.npy().labels(), found));
  return found;
}

absl::StatusOr<Recognized> FromArchives(const Paths& archives, const Path& chosen = "") {
  ASSIGN_OR_RETURN(const Splits splits, FindSplits(archives));
  ASSIGN_OR_RETURN(const Paths arrays, ArraysIn(splits.train));
  ASSIGN_OR_RETURN(Recognized found, FromArrays(arrays, chosen));
  if (splits.scored.empty()) return found;
  ASSIGN_OR_RETURN(const Recognized scored, FromArchives({splits.scored}));
  found.validation = scored.train;
  return found;
}

absl::StatusOr<Recognized> FromFile(const Path& path, const TableHints& hints) {
  const Path folder = path.parent_path();
  if (IsNpz(folder)) return FromArchives({folder}, path);
  RETURN_IF_ERROR(InputFile::Open(path).status());
  if (IsJson(path)) return FromCoco(folder, {path});
  if (IsNpz(path)) return FromArchives({path});
  if (IsShard(path)) return FromShards(folder, {path}, hints.label);
  if (IsArray(path) || IsIdx(path))
    return FromArrays(Those(VisibleIn(folder), IsArray(path) ? IsArray : IsIdx), path);
  absl::StatusOr<Recognized> table = FromTables({path}, hints);
  // A table of file names has a column of ids. Only then are the folders beside it searched.
  if (table.ok() && !table->train.csv().has_id()) return table;
  ASSIGN_OR_RETURN(const std::optional<Recognized> images,
                   FromImageTables(folder, {path}, hints.label));
  return images ? *images : table;
}

}  // namespace

absl::StatusOr<Recognized> Recognize(const Path& path, const TableHints& hints) {
  const Paths coco = IsFolder(path) ? CocoFilesUnder(path) : Paths();
  if (!coco.empty()) return FromCoco(path, coco);
  ASSIGN_OR_RETURN(const std::optional<Recognized> boxes, FromBoxFiles(path));
  if (boxes) return *boxes;
  if (!IsFolder(path)) return FromFile(path, hints);
  const Paths entries = VisibleIn(path), tables = Those(entries, IsTable);
  if (ListImages(path).ok()) {
    ASSIGN_OR_RETURN(const std::optional<Recognized> images,
                     FromImageTables(path, tables, hints.label));
    if (images) return *images;
    if (!FoldersIn(path).empty()) return FromImageFolders(path);
  }
  for (const auto kind : {IsArray, IsIdx}) {
    if (!Those(entries, kind).empty()) return FromArrays(Those(entries, kind), "");
  }
  if (!Those(entries, IsNpz).empty()) return FromArchives(Those(entries, IsNpz));
  if (!tables.empty()) return FromTables(tables, hints);
  if (const Paths shards = ShardsUnder(path); !shards.empty())
    return FromShards(path, shards, hints.label);
  return BadInput(
      "%s holds no data that octavo knows. Name a folder with a folder of images for each class, "
      "with images and a CSV file of their labels, with images/ and masks/, or with YOLO or VOC "
      "files; a COCO, CSV or .npz "
      "file; or a folder with .npy, IDX or .tar files.",
      path.string());
}

}  // namespace octavo
