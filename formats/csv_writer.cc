#include "formats/csv_writer.h"

#include <csv.h>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"

namespace octavo {
namespace {

void AppendCell(std::string* line, std::string cell) {
  const size_t first = cell.find_first_not_of(" \t\r\n");
  double number = 0;
  const bool formula =
      first != std::string::npos && std::string_view("=+-@").find(cell[first]) != std::string::npos;
  if (formula && !(absl::ascii_isdigit(cell.back()) && absl::SimpleAtod(cell, &number)))
    cell.insert(0, 1, '\'');
  // Some spreadsheets split at semicolons and tabs too.
  if (cell.find_first_of(",;\t\"\r\n") == std::string::npos &&
      absl::StripAsciiWhitespace(cell) == cell) {
    *line += cell;
    return;
  }
  std::string quoted(2 * cell.size() + 2, '\0');
  line->append(quoted, 0, csv_write(quoted.data(), quoted.size(), cell.data(), cell.size()));
}

}  // namespace

std::string CsvLine(const std::vector<std::string>& cells) {
  return absl::StrJoin(cells, ",", AppendCell) + "\n";
}

}  // namespace octavo
