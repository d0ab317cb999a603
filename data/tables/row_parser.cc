#include "data/tables/row_parser.h"

#include <algorithm>

#include "base/text.h"
#include "data/labels/classes.h"
#include "data/labels/targets.h"
#include "data/tables/cells.h"
#include "data/tables/column_survey.h"

namespace octavo {

absl::Status RowParser::BadCell(const Cells& cells, int64_t line, int column,
                                const std::string& wrong, const std::string& fix) const {
  const std::string cell(CellOf(cells, column));
  return BadInput("%s:%d: column %d (%s) is %s. %s", table_.file.path().string(), line, column + 1,
                  table_.header.names[column],
                  cell.empty() ? "empty" : "'" + Shown(cell) + "', which is " + wrong, fix);
}

absl::Status RowParser::CheckWidth(const Cells& cells, int64_t line) const {
  const CsvHeader& header = table_.header;
  const auto beyond = cells.begin() + std::min(std::ssize(cells), std::ssize(header.names));
  const bool cut = cells.size() < header.names.size() && !spec_.has_fill() &&
                   std::ranges::any_of(columns_.features, [&](const Columns::Feature& feature) {
                     return feature.column >= std::ssize(cells);
                   });
  if (!cut && std::all_of(beyond, cells.end(), std::mem_fn(&std::string::empty)))
    return absl::OkStatus();
  return BadInput(
      "%s:%d: this row has %s, and %s has %d. Put cells that hold the delimiter in quotes, and "
      "remove notes and totals.",
      table_.file.path().string(), line, Counted(std::ssize(cells), "cell"),
      spec_.header() ? absl::StrCat("the header on line ", header.line) : "the first row",
      header.names.size());
}

absl::Status RowParser::CheckLabel(const Cells& cells, int64_t line) const {
  const std::string fix = "Give the row a label, remove it, or set data.on_error to skip.";
  for (const int column : columns_.targets) {
    if (!TargetIn(CellOf(cells, column), context_))
      return BadCell(cells, line, column, TargetKind(context_), fix);
  }
  if (!columns_.label || !columns_.targets.empty()) return absl::OkStatus();
  const int column = *columns_.label;
  const std::string label(CellOf(cells, column));
  if (!IsUtf8(label)) return BadCell(cells, line, column, "not UTF-8 text", kEncodingFix);
  if (context_.regression ? NumberIn(label).has_value() : !IsMissingLabel(label, context_))
    return absl::OkStatus();
  if (context_.regression || label.empty())
    return BadCell(cells, line, column, "not a number", fix);
  return BadCell(cells, line, column, "how programs write a missing label",
                 fix + " If it is a class, list all classes in model.classes.");
}

absl::StatusOr<bool> RowParser::ParseNumber(const Cells& cells, int64_t line, int column,
                                            double& value) const {
  const std::string_view cell = CellOf(cells, column);
  std::optional<double> number = NumberIn(cell);
  if (!number && context_.version != DataVersion::kFirst) number = TruthValueIn(cell);
  if (number) value = *number;
  if (number || (spec_.has_fill() && !HasDigits(cell))) return number.has_value();
  if (HasDigits(cell)) {
    return BadCell(cells, line, column, "not a plain number",
                   "Save it without units or thousands separators, list the column in 'categories' "
                   "if it holds codes, or 'ignore' it.");
  }
  return BadCell(
      cells, line, column, "not a number",
      "Correct it, or give the csv source 'fill: mean' or 'fill: 0', or 'ignore' the column.");
}

absl::StatusOr<bool> RowParser::ParseCategory(const Cells& cells, int64_t line,
                                              const Columns::Feature& feature,
                                              std::span<double> values) const {
  const std::string cell(CellOf(cells, feature.column));
  if (!IsUtf8(cell)) return BadCell(cells, line, feature.column, "not UTF-8 text", kEncodingFix);
  if (const auto known = feature.categories.find(CategoryKey(cell));
      known != feature.categories.end()) {
    std::ranges::fill(values, 0);
    values[known->second] = 1;
    return true;
  }
  if (spec_.has_fill()) return false;
  return BadCell(cells, line, feature.column,
                 "none of its values in training (" + Listed(Keys(feature.categories)) + ")",
                 "Correct it, or set data.train.csv.fill to mean.");
}

absl::StatusOr<uint64_t> RowParser::Parse(const Cells& cells, int64_t line,
                                          std::span<double> values, Watcher watch) const {
  if (std::ranges::all_of(cells, &std::string::empty))
    return BadInput("%s:%d: this row is empty.", table_.file.path().string(), line);
  RETURN_IF_ERROR(CheckWidth(cells, line));
  for (const int column : columns_.unnamed) {
    if (!CellOf(cells, column).empty())
      return BadCell(cells, line, column, "under no name", "Name the column, or remove it.");
  }
  for (size_t i = 0, at = 0; i < columns_.features.size(); at += columns_.features[i++].width()) {
    const Columns::Feature& feature = columns_.features[i];
    const std::span<double> own = values.subspan(at, feature.width());
    const bool is_number = feature.categories.empty();
    ASSIGN_OR_RETURN(const bool has_value, is_number
                                               ? ParseNumber(cells, line, feature.column, own[0])
                                               : ParseCategory(cells, line, feature, own));
    watch(i, CellOf(cells, feature.column), has_value);
    if (has_value) continue;
    std::ranges::fill(own, spec_.fill().has_method() ? NAN : is_number ? spec_.fill().value() : 0);
  }
  RETURN_IF_ERROR(CheckLabel(cells, line));
  return RoundAndHash(values, context_.version);
}

}  // namespace octavo
