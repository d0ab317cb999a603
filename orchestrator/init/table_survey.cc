#include "orchestrator/init/table_survey.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "data/tables/cells.h"
#include "data/tables/csv_reader.h"
#include "data/tables/header.h"

namespace octavo {
namespace {

struct ColumnSurvey {
  void See(std::string_view cell) {
    const std::optional<double> number = NumberIn(cell);
    counts_up &= number && (numbers == 0 || *number == last + 1);
    last = number.value_or(0);
    static const std::set<std::string> kMissing = {"",   "#n/a", "-",    "?",   "n/a",
                                                   "na", "nan",  "none", "null"};
    ++(number                                                                 ? numbers
       : kMissing.contains(absl::AsciiStrToLower(std::string(Trimmed(cell)))) ? empty
                                                                              : texts);
  }
  bool IsNumeric() const { return numbers > texts; }

  int64_t numbers = 0, texts = 0, empty = 0;
  bool counts_up = true;
  double last = 0;
};

template <class See>
absl::Status ForEachRow(const InputFile& file, const CsvHeader& header, See see) {
  for (CsvReader reader(file, header.delimiter);;) {
    ASSIGN_OR_RETURN(const bool found, reader.Next());
    if (!found) return absl::OkStatus();
    std::vector<std::string> cells = reader.cells();
    cells.resize(header.names.size());
    if (reader.line() > header.line) see(cells);
  }
}

int GuessLabel(const CsvHeader& header) {
  for (const char* name : {"label", "class", "target", "y", "outcome"}) {
    if (const absl::StatusOr<int> column = header.Find(name); column.ok()) return *column;
  }
  int last = static_cast<int>(header.names.size()) - 1;
  while (last > 0 && header.IsUnnamed(last)) --last;
  return last;
}

bool NamesRows(const std::string& name, const ColumnSurvey& column) {
  const std::string lower = absl::AsciiStrToLower(name);
  return lower == "id" || lower.ends_with("_id") || (column.counts_up && column.numbers > 20);
}

void ChooseFeatures(const CsvHeader& header, const std::vector<ColumnSurvey>& columns, int label,
                    Recognized& found) {
  pb::Source::Csv& csv = *found.train.mutable_csv();
  std::vector<std::string> gappy;
  for (int i = 0; i < std::ssize(columns); ++i) {
    const std::string& name = header.names[i];
    if (i == label || header.IsUnnamed(i)) continue;
    if (NamesRows(name, columns[i]) && !csv.has_id()) {
      csv.set_id(name);
    } else if (NamesRows(name, columns[i]) || !columns[i].IsNumeric()) {
      csv.add_ignore(name);
    } else if (columns[i].texts + columns[i].empty > 0) {
      gappy.push_back(name);
    }
  }
  if (csv.has_id())
    found.notes.push_back("The column " + csv.id() + " names the rows, and is no feature.");
  if (!csv.ignore().empty())
    found.notes.push_back("Columns of text or of ids are ignored: " +
                          Listed({csv.ignore().begin(), csv.ignore().end()}) + ".");
  if (gappy.empty()) return;
  csv.mutable_fill()->set_method(pb::Source::Csv::Fill::MEAN);
  found.notes.push_back("Cells without a number get their column's mean, in " + Listed(gappy) +
                        ".");
}

}  // namespace

absl::StatusOr<Recognized> SurveyTable(const Path& path, const std::string& label) {
  ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
  ASSIGN_OR_RETURN(const CsvHeader header, FindHeader(file, label));
  const absl::StatusOr<int> labels = label.empty() ? GuessLabel(header) : header.Find(label);
  RETURN_IF_ERROR(At(path.string(), labels.status()));
  std::vector<ColumnSurvey> columns(header.names.size());
  LabelSurvey values;
  RETURN_IF_ERROR(ForEachRow(file, header, [&](const std::vector<std::string>& cells) {
    for (size_t i = 0; i < cells.size(); ++i) columns[i].See(cells[i]);
    if (const std::optional<double> value = NumberIn(cells[*labels])) values.See(*value);
  }));
  Recognized found = {.regression = columns[*labels].IsNumeric() && values.AreValues()};
  found.train.mutable_csv()->set_path(path);
  found.train.mutable_csv()->set_label(header.names[*labels]);
  if (label.empty())
    found.notes.push_back("The label is taken to be the column " + header.names[*labels] +
                          ". For another: octavo init --label COLUMN");
  ChooseFeatures(header, columns, *labels, found);
  return found;
}

}  // namespace octavo
