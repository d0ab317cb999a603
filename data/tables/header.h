#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace octavo {

struct CsvHeader {
  char delimiter = ',';
  int64_t line = 0;  // The rows begin after this one.
  std::vector<std::string> names;

  // The column of that name, or failing that of that name in another letter case or Unicode form.
  // An error lists the choices.
  absl::StatusOr<int> Find(const std::string& name) const;
  // Whether the column is a row count that pandas, R or Spark wrote, or has no name.
  bool IsUnnamed(int column) const;
};

// Finds the row of names below any title, and the delimiter: a comma, semicolon, tab or bar. A row
// that holds `expected`, the name of a column, is preferred.
absl::StatusOr<CsvHeader> FindHeader(const InputFile& file, const std::string& expected);

// Whether FindHeader has failed because the first row holds numbers.
bool LacksHeader(const absl::Status& status);

// For a file without a row of names: finds the delimiter, and calls the columns 1, 2 and so on.
absl::StatusOr<CsvHeader> NumberColumns(const InputFile& file);

// How to read a file that is not UTF-8.
inline constexpr char kEncodingFix[] =
    "Name its encoding in csv.encoding, or init's --encoding: Excel's plain CSV is cp1252 in "
    "Western Europe and the Americas. Or save it as 'CSV UTF-8'.";

}  // namespace octavo
