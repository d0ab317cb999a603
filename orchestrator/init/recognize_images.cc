#include "orchestrator/init/recognize_images.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "data/sources/file_names.h"
#include "data/sources/image_labels.h"
#include "orchestrator/init/column_roles.h"

namespace octavo {
namespace {

pb::Source FolderSource(const Path& folder) {
  pb::Source spec;
  spec.mutable_image_folder()->set_path(folder);
  return spec;
}

std::optional<pb::Source> MaskSource(const Paths& folders) {
  const auto are_masks = [](const Path& path) {
    return HasWord(path, {"masks", "mask", "labels", "label", "annotations", "segmentationclass"});
  };
  const Paths masks = Those(folders, are_masks),
              images = Those(Those(folders, std::not_fn(are_masks)), [](const Path&path) {
                return HasWord(path, {"images", "image", "imgs", "img", "jpegimages"});
              });
  if (masks.empty() || images.empty()) return std::nullopt;
  pb::Source spec;
  spec.mutable_segmentation()->set_images(images[0]);
  spec.mutable_segmentation()->set_masks(masks[0]);
  return spec;
}

// An unpacked archive often adds a folder around the classes.
pb::Source SplitSource(const Path& folder) {
  const Paths inner = FoldersIn(folder);
  if (inner.size() == 1 && FoldersIn(inner[0]).size() > 1) return SplitSource(inner[0]);
  return MaskSource(inner).value_or(FolderSource(folder));
}

struct TableOfImages {
  Path folder;
  ImageLabelTable labels;
};

// Files of two splits may have the same names, so a folder of the table's split is tried first.
std::optional<TableOfImages> FindImagesOf(const Path& table, const Path& root) {
  Paths folders = Those(FoldersIn(root), [&](const Path& folder) {
    return NamesScoredSplit(table) ? ScoredSplitRank(folder) == ScoredSplitRank(table)
                                   : NamesTrainingSplit(folder);
  });
  folders.push_back(root);
  for (const Path& folder : folders) {
    absl::StatusOr<ImageLabelTable> labels = ImageLabelTable::Open(
        table, ImageFinder(ListImages(folder).value_or(std::vector<ListedImage>())));
    if (labels.ok()) return TableOfImages{folder, *std::move(labels)};
  }
  return std::nullopt;
}

pb::Source SourceOf(const TableOfImages& images, const std::string& label) {
  pb::Source spec = FolderSource(images.folder);
  spec.mutable_image_folder()->set_labels(images.labels.table.file.path());
  if (!label.empty()) spec.mutable_image_folder()->set_label(label);
  return spec;
}

absl::Status ProfileLabels(const ImageLabelTable& labels, int label, Recognized& found) {
  const std::vector<std::string>& names = labels.table.header.names;
  std::vector<ColumnProfile> columns(names.begin(), names.end());
  RETURN_IF_ERROR(labels.table.ForEachRow([&](const CsvReader& row) {
    for (int i = 0; i < std::ssize(columns); ++i) columns[i].See(CellOf(row.cells(), i));
    return absl::OkStatus();
  }));
  found.regression = columns[label].HoldsValues();
  const auto groups = std::ranges::find_if(columns, &ColumnProfile::NamesGroups);
  if (groups != columns.end() && groups - columns.begin() != label)
    found.group_column = groups->name();
  found.notes.push_back("The labels are the column " + Shown(names[label]) + " of " +
                        Shown(labels.table.file.path().filename()) + ".");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::optional<Recognized>> FromImageTables(const Path& root, const Paths& tables,
                                                          const std::string& label) {
  std::map<Path, TableOfImages> by_table;
  Paths naming_images;
  for (const Path& table : tables) {
    std::optional<TableOfImages> images = FindImagesOf(table, root);
    if (!images || HasWord(table, {"submission"})) continue;
    by_table.emplace(table, *std::move(images));
    naming_images.push_back(table);
  }
  if (by_table.empty()) return std::nullopt;
  ASSIGN_OR_RETURN(const Splits splits, FindSplits(naming_images));
  const TableOfImages& training = by_table.at(splits.train);
  const absl::StatusOr<int> column = training.labels.LabelColumn(label);
  // Beside class folders, a table without a clear label only describes the images.
  if (!column.ok() && label.empty() && FoldersIn(training.folder).size() > 1) return std::nullopt;
  RETURN_IF_ERROR(column.status());
  Recognized found = {SourceOf(training, label)};
  RETURN_IF_ERROR(ProfileLabels(training.labels, *column, found));
  if (splits.scored.empty()) return found;
  const TableOfImages& scored = by_table.at(splits.scored);
  if (scored.labels.table.header.Find(training.labels.table.header.names[*column]).ok())
    found.validation = SourceOf(scored, label);
  return found;
}

absl::StatusOr<Recognized> FromImageFolders(const Path& folder) {
  const Paths inner =
      Those(FoldersIn(folder), [](const Path& path) { return ListImages(path).ok(); });
  if (const std::optional<pb::Source> masks = MaskSource(inner)) return Recognized{*masks};
  if (inner.size() == 1 && FoldersIn(inner[0]).size() > 1) return FromImageFolders(inner[0]);
  // Among vehicles, "train" is a class.
  if (std::ranges::none_of(inner, NamesTrainingSplit) ||
      std::ranges::none_of(inner, NamesScoredSplit))
    return Recognized{FolderSource(folder)};
  ASSIGN_OR_RETURN(const Splits splits, FindSplits(inner));
  if (FoldersIn(splits.train).empty()) {
    return BadInput(
        "%s looks like a split, but its images are in no class folders, and no CSV file beside it "
        "names them. Add a CSV file of file names and labels, or sort them into a folder for each "
        "class.",
        splits.train.string());
  }
  Recognized found = {SplitSource(splits.train), SplitSource(splits.scored)};
  const Paths unused =
      Those(inner, [&](const Path& path) { return path != splits.train && path != splits.scored; });
  if (!unused.empty())
    found.notes.push_back("These folders are not used: " + Listed({unused.begin(), unused.end()}) +
                          ".");
  return found;
}

}  // namespace octavo
