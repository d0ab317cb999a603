// A CSV file that gives images their labels.
#pragma once

#include "data/sources/listing.h"
#include "data/tables/table_file.h"

namespace octavo {

struct ImageLabelTable {
  // The file may lack a header. An error says why it is no such table.
  static absl::StatusOr<ImageLabelTable> Open(const Path& path, const ImageFinder& images);

  // The column `named`; by default one called `label` or the like, or the only other one.
  absl::StatusOr<int> LabelColumn(const std::string& named) const;
  // The names of the columns beside that of the files.
  std::vector<std::string> OtherColumns() const;

  TableFile table;
  int file_column = 0;
};

}  // namespace octavo
