// A row for each sample. The file is checked once, and then rows are read by their offsets.
#include <algorithm>
#include <bit>

#include "absl/strings/str_split.h"
#include "base/hash.h"
#include "base/text.h"
#include "data/labels/classes.h"
#include "data/labels/targets.h"
#include "data/tables/cells.h"
#include "data/tables/column_survey.h"
#include "data/tables/row_parser.h"
#include "data/tables/windows.h"
#include "data/time_order.h"

namespace octavo {
namespace {

class CsvDataset final : public IndexedDataset {
 public:
  CsvDataset(Facts facts, IndexPtr index, RowParser parser)
      : IndexedDataset(std::move(facts), std::move(index)), parser_(std::move(parser)) {}

  absl::Status Read(int64_t i, char* values) const override {
    const int row = static_cast<int>(i);
    std::string text;
    RETURN_IF_ERROR(parser_.table().file.Read(
        index().offsets(row), index().offsets(row + 1) - index().offsets(row), text));
    const absl::StatusOr<uint64_t> identity = parser_.Parse(
        SplitCsvRow(text, parser_.table().header.delimiter), index().lines(row),
        std::span(reinterpret_cast<double*>(values), parser_.columns().width), [](auto...) {});
    if (identity.ok()) return CheckIdentity(i, *identity);
    return Identity(i) == kBrokenRow ? identity.status() : Changed(i);
  }
  Path File(int64_t /*index*/) const override { return parser_.table().file.path(); }

 private:
  RowParser parser_;
};

class CsvScan {
 public:
  explicit CsvScan(const RowParser& parser)
      : parser_(parser),
        header_(parser.table().header),
        columns_(parser.columns()),
        context_(parser.context()),
        path_(parser.table().file.path()),
        classes_(context_.version),
        time_order_(context_.regression || !columns_.targets.empty()),
        values_(columns_.width),
        has_value_(columns_.features.size()) {}

  absl::StatusOr<pb::Index> Run() && {
    CsvReader reader(parser_.table().file, header_.delimiter);
    for (int64_t last_line = header_.line;; last_line = std::max(last_line, reader.last_line())) {
      ASSIGN_OR_RETURN(const bool found, reader.NextEvenIfEmpty());
      if (!found) break;
      if (reader.line() <= header_.line) continue;
      // In a table of one column, a blank line is an empty cell.
      while (header_.names.size() == 1 && ++last_line < reader.line())
        RETURN_IF_ERROR(AddEmptyRow(reader.begin(), last_line));
      RETURN_IF_ERROR(reader.empty() ? AddEmptyRow(reader.begin(), reader.line()) : AddRow(reader));
    }
    index_.add_offsets(reader.end());
    std::move(classes_).Finish(index_);
    for (const int column : columns_.targets) index_.add_classes(header_.names[column]);
    RETURN_IF_ERROR(CheckWhole());
    // Rows are named by their place in the file, which counts the empty ones.
    for (int i = 0; !columns_.id && rows_ > index_.labels_size() && i < index_.labels_size(); ++i)
      index_.add_names(absl::StrCat(row_numbers_[i]));
    index_.set_in_time_order(time_order_.Passes());
    if (filled_ > 0)
      index_.add_notices(absl::StrFormat(
          "%s has %s without a usable value, filled as the job says. The first is %s.", path_,
          Counted(filled_, "cell"), first_filled_));
    return std::move(index_);
  }

 private:
  absl::Status AddSample(int64_t offset, int64_t line, double label, uint64_t identity,
                         const RowParser::Cells& cells) {
    if (index_.labels_size() == Dataset::kMostSamples)
      return BadInput("%s is past the limit of %s. Split it.", path_,
                      Counted(Dataset::kMostSamples, "row"));
    index_.add_labels(label);
    index_.add_identities(identity);
    index_.add_offsets(offset);
    index_.add_lines(line);
    if (columns_.id) index_.add_names(std::string(CellOf(cells, *columns_.id)));
    row_numbers_.push_back(rows_++);
    return absl::OkStatus();
  }

  // There is nothing to learn from it, but among predictions it keeps its place.
  absl::Status AddEmptyRow(int64_t offset, int64_t line) {
    if (columns_.label) {
      recording_.reset();
      ++rows_;
      return absl::OkStatus();
    }
    index_.set_has_empty_rows(true);
    return AddSample(offset, line, NAN, kBrokenRow, {});
  }

  absl::Status AddRow(const CsvReader& row) {
    RETURN_IF_ERROR(CheckQuotes(row));
    const auto place = [&](int column) {
      return absl::StrCat("line ", row.line(), ", column ", header_.names[column]);
    };
    const auto watch = [&](size_t i, std::string_view cell, bool has_value) {
      const Columns::Feature& feature = columns_.features[i];
      if (has_value) has_value_[i] = true;
      if (has_value && feature.categories.empty())
        marks_.See(cell, [&] { return place(feature.column); });
      if (!has_value && filled_++ == 0)
        first_filled_ = "'" + Shown(std::string(cell)) + "' (" + place(feature.column) + ")";
    };
    const absl::StatusOr<uint64_t> parsed = parser_.Parse(row.cells(), row.line(), values_, watch);
    if (!context_.skip) RETURN_IF_ERROR(parsed.status());
    first_error_.Update(parsed.status());
    valid_rows_ += parsed.ok() ? 1 : 0;

    double label = NAN;
    std::string label_text;
    if (parser_.spec().has_window()) NoteRecording(row.cells());
    if (!columns_.targets.empty()) {
      std::vector<double> targets;
      for (const int column : columns_.targets) {
        const std::string_view cell = CellOf(row.cells(), column);
        if (parsed.ok()) marks_.See(cell, [&] { return place(column); });
        targets.push_back(parsed.ok() ? *TargetIn(cell, context_) : NAN);
      }
      AddTargets(targets, index_);
      label = targets[0];
    } else if (parsed.ok() && columns_.label) {
      const std::string_view cell = CellOf(row.cells(), *columns_.label);
      if (context_.regression) marks_.See(cell, [&] { return place(*columns_.label); });
      label = context_.regression ? *NumberIn(cell) : classes_.Add(label_text = ClassIn(cell));
      if (context_.regression) label_text = absl::StrFormat("%a", label);
      if (context_.version != DataVersion::kFirst) label_text = ClassKey(label_text);
    }
    const uint64_t identity = parsed.value_or(kBrokenRow);
    index_.set_fingerprint(Hash(absl::StrCat(identity, " ", label_text), index_.fingerprint()));
    if (context_.holdout) PrepareSplit(row.cells(), label);
    return AddSample(row.begin(), row.line(), label, identity, row.cells());
  }

  // An empty row ends a recording too.
  void NoteRecording(const RowParser::Cells& cells) {
    const std::string name =
        columns_.recording ? CategoryKey(CellOf(cells, *columns_.recording)) : "";
    if (std::exchange(recording_, name) != name && !index_.labels().empty())
      index_.add_recording_starts(index_.labels_size());
  }

  // Looks at all columns but the label, so that the choice of features does not change the split.
  void PrepareSplit(const RowParser::Cells& cells, double label) {
    if (columns_.group)
      return index_.add_split_keys(Hash(CategoryKey(CellOf(cells, *columns_.group))));
    uint64_t key = 0;
    std::vector<double> numbers;
    for (int column = 0; column < std::ssize(header_.names); ++column) {
      if (columns_.IsLabel(column) || header_.IsUnnamed(column)) continue;
      const std::string_view cell = CellOf(cells, column);
      const std::optional<double> number = NumberIn(cell);
      key =
          number ? Hash({}, key + std::bit_cast<uint64_t>(*number)) : Hash(CategoryKey(cell), key);
      numbers.push_back(number.value_or(NAN));
    }
    index_.add_split_keys(key);
    time_order_.Add(label, numbers);
  }

  // Two stray quotes make one cell of all the rows between them.
  absl::Status CheckQuotes(const CsvReader& row) const {
    if (row.last_line() == row.line() || context_.version == DataVersion::kFirst)
      return absl::OkStatus();
    std::string text;
    RETURN_IF_ERROR(parser_.table().file.Read(row.begin(), row.end() - row.begin(), text));
    for (const auto line : absl::StrSplit(text, absl::ByAnyChar("\r\n"), absl::SkipEmpty())) {
      if (std::ranges::count(line, header_.delimiter) + 1 != std::ssize(header_.names))
        return absl::OkStatus();
    }
    return BadInput(
        "%s:%d: quotes make one row of lines %d to %d, though each has as many cells as the "
        "header. Remove the stray quotes, or the line breaks in that cell.",
        path_, row.line(), row.line(), row.last_line());
  }

  absl::Status CheckWhole() const {
    if (index_.labels().empty())
      return BadInput("%s has no rows below its header. Check the path.", path_);
    if (valid_rows_ == 0) RETURN_IF_ERROR(first_error_);
    const pb::Source::Csv& spec = parser_.spec();
    const bool comma =
        spec.has_decimal() ? spec.decimal() == pb::Source::Csv::COMMA : header_.delimiter == ';';
    RETURN_IF_ERROR(At(path_, marks_.Check(comma ? ',' : '.')));
    // A few rows to predict for may well lack a column's values.
    for (size_t i = 0; columns_.label && i < has_value_.size(); ++i) {
      if (has_value_[i]) continue;
      return BadInput("%s: the column %s holds no usable value. Correct it, or 'ignore' it.", path_,
                      header_.names[columns_.features[i].column]);
    }
    return absl::OkStatus();
  }

  const RowParser& parser_;
  const CsvHeader& header_;
  const Columns& columns_;
  const DataContext& context_;
  std::string path_;
  pb::Index index_;
  ClassCollector classes_;
  DecimalMarks marks_;
  TimeOrderTest time_order_;
  std::vector<double> values_;
  std::vector<bool> has_value_;       // Per feature.
  std::vector<int64_t> row_numbers_;  // Per sample.
  int64_t rows_ = 0, filled_ = 0, valid_rows_ = 0;
  std::string first_filled_;
  std::optional<std::string> recording_;  // Of the row before.
  absl::Status first_error_;
};

absl::StatusOr<DatasetPtr> OpenTable(const pb::Source::Csv& spec, const DataContext& context) {
  const auto& known = context.known.columns();
  ASSIGN_OR_RETURN(TableFile table, TableFile::Open(spec, !known.empty()         ? *known.rbegin()
                                                          : spec.label().empty() ? ""
                                                                                 : spec.label(0)));
  if (!spec.header() && !known.empty())
    RETURN_IF_ERROR(At(spec.path(), NumberLikeTraining(context.known, table.header)));
  absl::StatusOr<Columns> columns = ChooseColumns(table, spec, context);
  RETURN_IF_ERROR(At(absl::StrCat(spec.path(), ":", std::max<int64_t>(table.header.line, 1)),
                     columns.status()));
  Dataset::Facts facts = {
      .array = TensorType{DType::kFloat64, context.input.empty() || spec.has_window()
                                               ? Shape{columns->width}
                                               : context.input},
      .parsed = true,
      .table = columns->record};
  RowParser parser(std::move(table), *std::move(columns), spec, context);
  ASSIGN_OR_RETURN(IndexPtr index, context.Index(spec.path(), parser.table().file.size(),
                                                 [&] { return CsvScan(parser).Run(); }));
  DatasetPtr rows = std::make_shared<CsvDataset>(std::move(facts), index, std::move(parser));
  return spec.has_window() ? InWindows(std::move(rows), *index, spec.window(), context) : rows;
}

}  // namespace

absl::StatusOr<DatasetPtr> OpenCsv(const pb::Source::Csv& spec, const DataContext& context) {
  absl::StatusOr<DatasetPtr> dataset = OpenTable(spec, context);
  return dataset.ok() ? dataset : context.Blame("csv", dataset.status());
}

}  // namespace octavo
