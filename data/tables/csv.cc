// A row for each sample. The file is checked once, and then rows are read by their offsets.
#include <algorithm>

#include "base/hash.h"
#include "base/text.h"
#include "data/classes.h"
#include "data/tables/cells.h"
#include "data/tables/columns.h"
#include "data/tables/csv_reader.h"

namespace octavo {
namespace {

using Cells = std::vector<std::string>;

constexpr uint64_t kBrokenRow = 0;  // Its identity.

struct CsvTable {
  // Rows may leave out empty cells at their end.
  static std::string_view Cell(const Cells& cells, int column) {
    return column < std::ssize(cells) ? Trimmed(cells[column]) : "";
  }

  absl::Status BadCell(const Cells& cells, int64_t line, int column, const std::string& wrong,
                       const std::string& cure) const {
    const std::string cell(Cell(cells, column));
    return BadInput("%s:%d: column %d (%s) is %s. %s", file.path().string(), line, column + 1,
                    header.names[column],
                    cell.empty() ? "empty" : "'" + Shown(cell) + "', which is " + wrong, cure);
  }

  absl::Status CheckWidth(const Cells& cells, int64_t line) const {
    const auto beyond = cells.begin() + std::min(std::ssize(cells), std::ssize(header.names));
    const bool cut = std::ssize(cells) <= std::ranges::max(columns.features) && !spec.has_fill();
    if (!cut &&
        std::all_of(beyond, cells.end(), [](const std::string& cell) { return cell.empty(); }))
      return absl::OkStatus();
    return BadInput(
        "%s:%d: this row has %s, and the header on line %d has %d. Put cells that hold the "
        "delimiter in quotes, and remove notes and totals.",
        file.path().string(), line, Counted(std::ssize(cells), "cell"), header.line,
        header.names.size());
  }

  absl::Status CheckLabel(const Cells& cells, int64_t line) const {
    if (!columns.label) return absl::OkStatus();
    const std::string label(Cell(cells, *columns.label));
    if (!IsUtf8(label))
      return BadCell(cells, line, *columns.label, "not UTF-8 text",
                     "Save the file as 'CSV UTF-8'.");
    if (regression ? NumberIn(label).has_value() : !label.empty()) return absl::OkStatus();
    return BadCell(cells, line, *columns.label, "not a number",
                   "Give the row a label, remove it, or set data.on_error to skip.");
  }

  // Calls see(feature, cell, whether it is a number) on the way.
  template <class See>
  absl::Status Parse(const Cells& cells, int64_t line, float* values, See see) const {
    RETURN_IF_ERROR(CheckWidth(cells, line));
    for (const int column : columns.unnamed) {
      if (!Cell(cells, column).empty())
        return BadCell(cells, line, column, "under no name", "Name the column, or remove it.");
    }
    for (size_t i = 0; i < columns.features.size(); ++i) {
      const std::string_view cell = Cell(cells, columns.features[i]);
      const std::optional<double> number = NumberIn(cell);
      if (!number && HasDigits(cell)) {
        return BadCell(cells, line, columns.features[i], "not a plain number",
                       "Save it without units or thousands separators, or 'ignore' the column.");
      }
      if (!number && !spec.has_fill()) {
        return BadCell(cells, line, columns.features[i], "not a number",
                       "Correct it, or give the csv source 'fill: mean' or 'fill: 0', or 'ignore' "
                       "the column.");
      }
      see(i, cell, number.has_value());
      values[i] =
          static_cast<float>(number.value_or(spec.fill().has_value() ? spec.fill().value() : NAN));
    }
    return CheckLabel(cells, line);
  }

  InputFile file;
  CsvHeader header;
  Columns columns;
  pb::Source::Csv spec;
  bool regression;
};

class CsvDataset final : public IndexedDataset {
 public:
  CsvDataset(Facts facts, IndexPtr index, CsvTable table)
      : IndexedDataset(std::move(facts), std::move(index)), table_(std::move(table)) {}

  absl::Status Read(int64_t i, char* values) const override {
    const int row = static_cast<int>(i);
    std::string text;
    RETURN_IF_ERROR(table_.file.Read(index().offsets(row),
                                     index().offsets(row + 1) - index().offsets(row), text));
    const absl::Status parsed =
        table_.Parse(SplitCsvRow(text, table_.header.delimiter), index().lines(row),
                     reinterpret_cast<float*>(values), [](auto...) {});
    return parsed.ok() ? CheckValues(i, values) : Identity(i) == kBrokenRow ? parsed : Changed(i);
  }
  Path File(int64_t /*index*/) const override { return table_.file.path(); }

 private:
  CsvTable table_;
};

class CsvScan {
 public:
  CsvScan(const CsvTable& table, bool skip)
      : table_(table),
        path_(table.file.path()),
        skip_(skip),
        values_(Floats(std::ssize(table.columns.features))),
        has_number_(table.columns.features.size()) {}

  absl::StatusOr<pb::Index> Run() && {
    CsvReader reader(table_.file, table_.header.delimiter);
    while (true) {
      ASSIGN_OR_RETURN(const bool found, reader.Next());
      if (!found) break;
      if (reader.line() > table_.header.line) RETURN_IF_ERROR(Add(reader));
    }
    index_.add_offsets(reader.end());
    std::move(classes_).Finish(index_);
    RETURN_IF_ERROR(CheckWhole());
    if (!table_.columns.label && reader.empty_rows() > 0)
      index_.add_notices(
          absl::StrFormat("%s has %s of empty cells, which get no prediction and no number.", path_,
                          Counted(reader.empty_rows(), "row")));
    if (filled_ > 0)
      index_.add_notices(
          absl::StrFormat("%s has %s without a number, filled as the job says. The first is %s.",
                          path_, Counted(filled_, "cell"), first_filled_));
    return std::move(index_);
  }

 private:
  absl::Status Add(const CsvReader& row) {
    if (index_.labels_size() == Dataset::kMostSamples)
      return BadInput("%s is past the limit of %s. Split it.", path_,
                      Counted(Dataset::kMostSamples, "row"));
    NoticeSwallowedRows(row);
    const Columns& columns = table_.columns;
    const auto place = [&](int column) {
      return absl::StrCat("line ", row.line(), ", column ", table_.header.names[column]);
    };
    const auto see = [&](size_t feature, std::string_view cell, bool is_number) {
      if (is_number) {
        has_number_[feature] = true;
        marks_.See(cell, [&] { return place(columns.features[feature]); });
      } else if (filled_++ == 0) {
        first_filled_ =
            "'" + Shown(std::string(cell)) + "' (" + place(columns.features[feature]) + ")";
      }
    };
    const absl::Status parsed =
        table_.Parse(row.cells(), row.line(), values_.values<float>().data(), see);
    if (!skip_) RETURN_IF_ERROR(parsed);
    if (first_error_.ok()) first_error_ = parsed;
    sound_rows_ += parsed.ok() ? 1 : 0;

    double label = NAN;
    std::string label_text;
    if (parsed.ok() && columns.label) {
      const std::string_view cell = CsvTable::Cell(row.cells(), *columns.label);
      if (table_.regression) marks_.See(cell, [&] { return place(*columns.label); });
      label = table_.regression ? *NumberIn(cell) : classes_.Add(label_text = ClassIn(cell));
      if (table_.regression) label_text = absl::StrFormat("%a", label);
    }
    const uint64_t identity = parsed.ok() ? Hash(values_.bytes()) : kBrokenRow;
    index_.add_labels(label);
    index_.add_identities(identity);
    index_.add_offsets(row.begin());
    index_.add_lines(row.line());
    if (columns.id) index_.add_names(std::string(CsvTable::Cell(row.cells(), *columns.id)));
    index_.set_fingerprint(Hash(absl::StrCat(identity, " ", label_text), index_.fingerprint()));
    return absl::OkStatus();
  }

  // Two stray quotes make one cell of all the rows between them.
  void NoticeSwallowedRows(const CsvReader& row) {
    const int64_t breaks = row.last_line() - row.line();
    if (breaks == 0 || !index_.notices().empty()) return;
    for (const std::string& cell : row.cells()) {
      if (std::ranges::count(cell, table_.header.delimiter) <
          breaks * (std::ssize(table_.header.names) - 1))
        continue;
      return index_.add_notices(
          absl::StrFormat("%s: quotes make one row of lines %d to %d, which look like rows of "
                          "their own. If they are, remove the stray quotes.",
                          path_, row.line(), row.last_line()));
    }
  }

  absl::Status CheckWhole() const {
    if (index_.labels().empty())
      return BadInput("%s has no rows below its header. Check the path.", path_);
    if (sound_rows_ == 0) return first_error_;
    const bool comma = table_.spec.has_decimal() ? table_.spec.decimal() == pb::Source::Csv::COMMA
                                                 : table_.header.delimiter == ';';
    RETURN_IF_ERROR(At(path_, marks_.Check(comma ? ',' : '.')));
    // A few rows to predict for may well lack a column's values.
    for (size_t i = 0; table_.columns.label && i < has_number_.size(); ++i) {
      if (has_number_[i]) continue;
      return BadInput("%s: the column %s holds no number. Turn it into numbers, or 'ignore' it.",
                      path_, table_.header.names[table_.columns.features[i]]);
    }
    return absl::OkStatus();
  }

  const CsvTable& table_;
  std::string path_;
  bool skip_;
  pb::Index index_;
  ClassCollector classes_;
  DecimalMarks marks_;
  Tensor values_;
  std::vector<bool> has_number_;  // Per feature.
  int64_t filled_ = 0, sound_rows_ = 0;
  std::string first_filled_;
  absl::Status first_error_;
};

absl::StatusOr<DatasetPtr> OpenTable(const pb::Source::Csv& spec, const DataContext& context) {
  ASSIGN_OR_RETURN(InputFile file, InputFile::Open(spec.path()));
  ASSIGN_OR_RETURN(
      CsvHeader header,
      FindHeader(file, context.columns.empty() ? spec.label() : context.columns.back()));
  absl::StatusOr<Columns> columns = ChooseColumns(header, spec, context);
  RETURN_IF_ERROR(At(absl::StrCat(spec.path(), ":", header.line), columns.status()));
  CsvTable table = {std::move(file), std::move(header), *std::move(columns), spec,
                    context.regression};
  ASSIGN_OR_RETURN(IndexPtr index, context.Index(spec.path(), table.file.size(), [&] {
    return CsvScan(table, context.skip).Run();
  }));
  Dataset::Facts facts = {.array = Floats(std::ssize(table.columns.features)), .parsed = true};
  if (!context.input.empty()) facts.array->shape = context.input;
  for (const int column : table.columns.features)
    facts.columns.push_back(table.header.names[column]);
  return std::make_shared<CsvDataset>(std::move(facts), std::move(index), std::move(table));
}

}  // namespace

absl::StatusOr<DatasetPtr> OpenCsv(const pb::Source::Csv& spec, const DataContext& context) {
  absl::StatusOr<DatasetPtr> dataset = OpenTable(spec, context);
  return dataset.ok() ? dataset : context.Blame("csv", dataset.status());
}

}  // namespace octavo
