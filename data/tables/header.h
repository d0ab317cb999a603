#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace octavo {

struct CsvHeader {
  char delimiter = ',';
  int64_t line = 0;
  std::vector<std::string> names;

  // The column of that name, or failing that of that name in another letter case. An error lists
  // the choices.
  absl::StatusOr<int> Find(const std::string& name) const;
  // Whether the column is a row count that pandas, R or Spark wrote, or has no name.
  bool IsUnnamed(int column) const;
};

// Finds the row of names below any title, and the delimiter: a comma, semicolon, tab or bar. A row
// that holds `expected`, the name of a column, is preferred.
absl::StatusOr<CsvHeader> FindHeader(const InputFile& file, const std::string& expected);

}  // namespace octavo
