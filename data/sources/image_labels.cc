#include "data/sources/image_labels.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "data/tables/columns.h"

namespace octavo {
namespace {

// The column that names the most different images in the first rows, if most of its cells do.
absl::StatusOr<std::optional<int>> FindFileColumn(const TableFile& table,
                                                  const ImageFinder& images) {
  constexpr int64_t kFirstRows = 100;
  std::vector<std::set<const ListedImage*>> found(table.header.names.size());
  size_t rows = 0;
  const auto see = [&](const CsvReader& row) {
    ++rows;
    for (int column = 0; column < std::ssize(found); ++column) {
      const ListedImage* image = images.Find(std::string(CellOf(row.cells(), column)));
      // A row count from pandas would pass for the names of numbered files.
      if (image != nullptr && !table.header.IsUnnamed(column)) found[column].insert(image);
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(table.ForEachRow(see, kFirstRows));
  const auto best = std::ranges::max_element(found, {}, &std::set<const ListedImage*>::size);
  if (4 * best->size() <= rows) return std::nullopt;
  return best - found.begin();
}

}  // namespace

absl::StatusOr<ImageLabelTable> ImageLabelTable::Open(const Path& path, const ImageFinder& images) {
  pb::Source::Csv spec;
  spec.set_path(path);
  absl::StatusOr<TableFile> table = TableFile::Open(spec, "");
  const auto names_image = [&](const std::string& cell) { return images.Find(cell) != nullptr; };
  if (!table.ok() || std::ranges::any_of(table->header.names, names_image)) {
    spec.set_header(false);
    table = TableFile::Open(spec, "");
  }
  RETURN_IF_ERROR(table.status());
  ASSIGN_OR_RETURN(const std::optional<int> column, FindFileColumn(*table, images));
  if (column) return ImageLabelTable{*std::move(table), *column};
  return BadInput("no column of %s names the folder's images. Check both paths.", path.string());
}

std::vector<std::string> ImageLabelTable::OtherColumns() const {
  std::vector<std::string> names;
  for (int column = 0; column < std::ssize(table.header.names); ++column) {
    if (column != file_column && !table.header.IsUnnamed(column))
      names.push_back(table.header.names[column]);
  }
  return names;
}

absl::StatusOr<int> ImageLabelTable::LabelColumn(const std::string& named) const {
  const CsvHeader& header = table.header;
  if (!named.empty()) return header.Find(named);
  std::vector<int> others;
  for (int column = 0; column < std::ssize(header.names); ++column) {
    if (NamesLabels(header.names[column])) return column;
    if (column != file_column && !header.IsUnnamed(column)) others.push_back(column);
  }
  if (others.size() == 1) return others[0];
  return BadInput(
      "it is not clear which column of %s holds the labels: it has %s. Name one in "
      "image_folder.label, or with init's --label.",
      table.file.path().string(), Listed(header.names));
}

}  // namespace octavo
