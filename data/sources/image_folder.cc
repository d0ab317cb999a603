// A folder for each class with its images at any depth, or a folder of images and a table of
// labels.
#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/hash.h"
#include "base/text.h"
#include "data/labels/classes.h"
#include "data/labels/targets.h"
#include "data/sources/file_names.h"
#include "data/sources/image_files.h"
#include "data/sources/image_labels.h"
#include "data/tables/cells.h"
#include "data/tables/column_survey.h"

namespace octavo {
namespace {

absl::Status CheckAreNoSplits(const Path& folder, const pb::Index& index,
                              const DataContext& context) {
  const auto& classes = index.classes();
  const auto training = std::ranges::find_if(classes, NamesTrainingSplit);
  if (context.version == DataVersion::kFirst || training == classes.end() ||
      std::ranges::none_of(classes, NamesScoredSplit) ||
      std::ranges::count(context.classes, *training) > 0)
    return absl::OkStatus();
  return BadInput(
      "the folders in %s (%s) are splits, not classes. Name %s instead, and if that has no class "
      "folders, a CSV file of its labels as image_folder.labels. If they are classes, list them in "
      "model.classes.",
      folder.string(), Listed({classes.begin(), classes.end()}), (folder / *training).string());
}

absl::StatusOr<pb::Index> ScanClassFolders(const Path& folder, const DataContext& context) {
  ASSIGN_OR_RETURN(std::vector<ListedImage> images, ListImages(folder, context.version));
  std::vector<std::string> loose;
  std::erase_if(images, [&](const ListedImage& image) {
    if (image.name.find('/') != std::string::npos || image.bytes == 0) return false;
    loose.push_back(image.name);
    return true;
  });
  if (images.empty())
    return BadInput(
        "%s has its images in no folders. Put each in a folder named for its class, or name a CSV "
        "file of their labels as image_folder.labels.",
        folder.string());
  if (!context.skip) RETURN_IF_ERROR(CheckListed(folder, images));

  pb::Index index = IndexOfImages(folder, images, context);
  ClassCollector classes(context.version);
  for (int i = 0; i < index.labels_size(); ++i) {
    const size_t slash = images[i].name.find('/');
    if (slash == std::string::npos) continue;
    const std::string name = images[i].name.substr(0, slash);
    if (!IsUtf8(name))
      return BadInput("The name of %s/%s is not UTF-8 text. Rename it.", folder.string(),
                      Shown(name));
    index.set_labels(i, classes.Add(name));
  }
  std::move(classes).Finish(index);
  if (!loose.empty())
    index.add_notices(absl::StrFormat("%s has images in no class's folder, which are not used: %s.",
                                      folder.string(), Listed(loose)));
  RETURN_IF_ERROR(CheckAreNoSplits(folder, index, context));
  return index;
}

// What a table says of an image. A broken row has no label.
struct LabelledImage {
  ListedImage image;
  std::string label, group;
  std::vector<double> targets;  // Where it has several labels, of which `label` is then the text.
};

struct LabelledImages {
  std::vector<LabelledImage> rows;
  std::vector<std::string> target_names;
};

// All other columns are labels if none stands out, and the loss takes several.
absl::StatusOr<std::vector<int>> LabelColumns(const ImageLabelTable& labels,
                                              const pb::Source::ImageFolder& spec,
                                              const DataContext& context) {
  const absl::StatusOr<int> one = labels.LabelColumn(spec.label());
  if (one.ok()) return std::vector{*one};
  if (spec.has_label() || (!context.regression && !context.binary)) return one.status();
  std::vector<int> columns;
  for (const std::string& name : InModelsOrder(labels.OtherColumns(), context)) {
    if (context.holdout && context.holdout->by().column() == name) continue;
    ASSIGN_OR_RETURN(columns.emplace_back(), labels.table.header.Find(name));
  }
  if (columns.empty()) return one.status();
  return columns;
}

absl::StatusOr<LabelledImages> ReadLabels(const pb::Source::ImageFolder& spec,
                                          const DataContext& context) {
  ASSIGN_OR_RETURN(std::vector<ListedImage> all, ListImages(spec.path(), context.version));
  const ImageFinder finder(std::move(all));
  ASSIGN_OR_RETURN(const ImageLabelTable labels, ImageLabelTable::Open(spec.labels(), finder));
  ASSIGN_OR_RETURN(const std::vector<int> columns, LabelColumns(labels, spec, context));
  ASSIGN_OR_RETURN(const int group_column,
                   context.holdout&& context.holdout->by().has_column()
                       ? labels.table.header.Find(context.holdout->by().column())
                       : labels.file_column);
  LabelledImages images;
  for (size_t i = 0; columns.size() > 1 && i < columns.size(); ++i)
    images.target_names.push_back(labels.table.header.names[columns[i]]);
  std::unordered_map<const ListedImage*, std::string> seen;
  RETURN_IF_ERROR(labels.table.ForEachRow([&](const CsvReader& row) {
    const std::string name(CellOf(row.cells(), labels.file_column));
    std::vector<double> targets(images.target_names.size());
    for (size_t i = 0; i < targets.size(); ++i)
      targets[i] = TargetIn(CellOf(row.cells(), columns[i]), context).value_or(NAN);
    const std::string label =
        targets.empty() ? ClassIn(CellOf(row.cells(), columns[0])) : absl::StrJoin(targets, " ");
    const ListedImage* image = finder.Find(name);
    const bool has_label =
        IsUtf8(label) && !IsMissingLabel(label, context) &&
        std::ranges::none_of(targets, [](double target) { return std::isnan(target); });
    const std::string place = absl::StrCat(spec.labels(), ":", row.line());
    if (!context.skip && (image == nullptr || !has_label)) {
      return BadInput("%s: %s %s. Correct the row, remove it, or set data.on_error to skip.", place,
                      Shown(name, 300),
                      has_label ? "is not the name of one image in " + spec.path()
                      : targets.empty()
                          ? "has no label in UTF-8 text"
                          : std::string("has a label that is ") + TargetKind(context));
    }
    if (image != nullptr && seen.try_emplace(image, label).first->second != label)
      return BadInput("%s: %s has a second label. Give each image one.", place, Shown(name, 300));
    images.rows.push_back({image != nullptr ? *image : ListedImage{name},
                           image != nullptr && has_label ? label : "",
                           CategoryKey(CellOf(row.cells(), group_column)), targets});
    return absl::OkStatus();
  }));
  return images;
}

absl::StatusOr<pb::Index> ScanLabelledImages(const pb::Source::ImageFolder& spec,
                                             const DataContext& context) {
  ASSIGN_OR_RETURN(const LabelledImages table, ReadLabels(spec, context));
  const std::vector<LabelledImage>& rows = table.rows;
  std::vector<ListedImage> images(rows.size());
  std::ranges::transform(rows, images.begin(), &LabelledImage::image);
  if (!context.skip) RETURN_IF_ERROR(CheckListed(spec.path(), images));
  pb::Index index = IndexOfImages(spec.path(), images, context);
  ClassCollector classes(context.version);
  for (int i = 0; i < index.labels_size(); ++i) {
    const std::vector<double>& targets = rows[i].targets;
    if (!rows[i].label.empty())
      index.set_labels(i, targets.empty() ? classes.Add(rows[i].label) : targets[0]);
    if (!targets.empty()) AddTargets(targets, index);
    if (context.holdout && context.holdout->by().has_column())
      index.add_split_keys(Hash(rows[i].group));
    index.set_fingerprint(Hash(ClassKey(rows[i].label), index.fingerprint()));
  }
  std::move(classes).Finish(index);
  for (const std::string& name : table.target_names) index.add_classes(name);
  return index;
}

}  // namespace

absl::StatusOr<DatasetPtr> OpenImageFolder(const pb::Source::ImageFolder& spec,
                                           const DataContext& context) {
  if (!context.labelled && !spec.has_labels()) {
    absl::StatusOr<DatasetPtr> images = OpenImages(spec.path(), context);
    return images.ok() ? images : context.Blame("image_folder", images.status());
  }
  const absl::StatusOr<IndexPtr> index = context.Index([&] {
    return spec.has_labels() ? ScanLabelledImages(spec, context)
                             : ScanClassFolders(spec.path(), context);
  });
  RETURN_IF_ERROR(context.Blame("image_folder", index.status()));
  return std::make_shared<ImageFiles>(spec.path(), *index);
}

absl::StatusOr<DatasetPtr> OpenImages(const Path& path, const DataContext& context) {
  const auto scan = [&]() -> absl::StatusOr<pb::Index> {
    if (!IsFolder(path)) return IndexOfImages(path.parent_path(), {{path.filename()}}, context);
    ASSIGN_OR_RETURN(const std::vector<ListedImage> images, ListImages(path));
    if (!context.skip) RETURN_IF_ERROR(CheckListed(path, images));
    return IndexOfImages(path, images, context);
  };
  ASSIGN_OR_RETURN(IndexPtr index, context.Index(scan));
  return std::make_shared<ImageFiles>(IsFolder(path) ? path : path.parent_path(), std::move(index));
}

}  // namespace octavo
