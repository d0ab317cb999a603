#include "orchestrator/init/table_survey.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "data/labels/classes.h"
#include "data/tables/cells.h"
#include "data/tables/columns.h"
#include "orchestrator/init/column_roles.h"

namespace octavo {
namespace {

struct ProfiledTable {
  CsvHeader header;
  std::vector<ColumnProfile> columns;
};

absl::StatusOr<ProfiledTable> ProfileTable(const pb::Source::Csv& spec,
                                           const std::string& expected) {
  ASSIGN_OR_RETURN(const TableFile file, TableFile::Open(spec, expected));
  ProfiledTable table = {file.header, {file.header.names.begin(), file.header.names.end()}};
  RETURN_IF_ERROR(file.ForEachRow([&](const CsvReader& row) {
    for (int i = 0; i < std::ssize(table.columns); ++i)
      table.columns[i].See(CellOf(row.cells(), i));
    return absl::OkStatus();
  }));
  return table;
}

// Whether each of its names would pass for a cell of its column. pandas' names 0, 1, 2 do not.
bool IsDataRow(const ProfiledTable& table) {
  const auto fits = [](const ColumnProfile& column) {
    const std::string& cell = column.name();
    const ColumnSurvey& rest = column.survey();
    if (rest.IsNumeric())
      return NumberIn(cell) || MarksMissingValue(cell) || rest.CountOf(cell) > 0;
    return rest.CountOf(cell) > 0 || (!column.LooksLikeClasses() && HasDigits(cell));
  };
  return table.header.names != NumberedClasses(std::ssize(table.columns)) &&
         std::ranges::all_of(table.columns, fits);
}

// Sets `header` to false if the file has none.
absl::StatusOr<ProfiledTable> ProfileWithOrWithoutHeader(pb::Source::Csv& spec,
                                                         const std::string& label) {
  absl::StatusOr<ProfiledTable> named = ProfileTable(spec, label.empty() ? "label" : label);
  if (named.ok() ? !IsDataRow(*named) : !LacksHeader(named.status())) return named;
  pb::Source::Csv bare = spec;
  bare.set_header(false);
  ASSIGN_OR_RETURN(ProfiledTable table, ProfileTable(bare, ""));
  // The names of a spectrum's columns are numbers, but for that of its label.
  ASSIGN_OR_RETURN(const TableFile file, TableFile::Open(bare, ""));
  std::string odd_name;
  const auto see_first = [&](const CsvReader& row) {
    for (int i = 0; i < std::ssize(table.columns); ++i) {
      const std::string cell(CellOf(row.cells(), i));
      const ColumnProfile& column = table.columns[i];
      if (!HasDigits(cell) && column.survey().CountOf(cell) == 1 && column.LooksLikeClasses())
        odd_name = cell;
      if (!HasDigits(cell) && !cell.empty() && !MarksMissingValue(cell) && column.HoldsValues())
        odd_name = cell;
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(file.ForEachRow(see_first, 1));
  if (!odd_name.empty()) return ProfileTable(spec, odd_name);
  spec = bare;
  return table;
}

// The x of a curve may count up, and is then all that there is to learn from.
bool TellsPosition(const ProfiledTable& table, const ColumnProfile& column, bool regression) {
  return table.columns.size() > 2 && column.TellsPosition(regression);
}

absl::Status AskForLabel(const ProfiledTable& table) {
  return BadInput("It is not clear which column holds the labels. Name one of %s with --label.",
                  Listed(table.header.names, "or", 30));
}

absl::StatusOr<int> GuessLabel(const ProfiledTable& table) {
  const CsvHeader& header = table.header;
  if (const auto named = std::ranges::find_if(header.names, NamesLabels);
      named != header.names.end())
    return header.Find("label").value_or(named - header.names.begin());
  std::vector<int> candidates, class_like;
  for (int i = 0; i < std::ssize(table.columns); ++i) {
    const ColumnProfile& column = table.columns[i];
    if (header.IsUnnamed(i) || column.IsId() || column.NamesGroups() ||
        TellsPosition(table, column, /*regression=*/true) ||
        (!column.survey().IsNumeric() && column.survey().HasTooManyValues()))
      continue;
    candidates.push_back(i);
    if (column.LooksLikeClasses()) class_like.push_back(i);
  }
  if (candidates.empty()) return AskForLabel(table);
  const int last = candidates.back();
  const absl::StatusOr<int> y = header.Find("y");
  const bool y_is_axis = y.ok() && header.Find("x").ok() &&
                         (header.Find("z").ok() || candidates.size() > 2) &&
                         table.columns[*y].HoldsValues();
  if (y.ok() && !y_is_axis) return *y;
  if (table.columns[last].LooksLikeClasses()) return last;
  if (table.columns[last].IsNamedAsAxis())
    return class_like.size() == 1 ? absl::StatusOr<int>(class_like[0]) : AskForLabel(table);
  // Some tables put their classes first, and others a feature that is text.
  constexpr size_t kFewClasses = 20;
  const bool starts_with_classes =
      class_like == std::vector{candidates[0]} &&
      table.columns[candidates[0]].survey().Values().size() <= kFewClasses;
  const bool is_constant = table.columns[last].survey().Values().size() < 2;
  if (last != candidates[0] && (starts_with_classes || is_constant)) return AskForLabel(table);
  return last;
}

// A name with commas is several, unless a column has it.
absl::StatusOr<std::vector<int>> LabelsOf(const ProfiledTable& table, const std::string& given) {
  std::vector<std::string> names = {given};
  if (!table.header.Find(given).ok()) names = absl::StrSplit(given, ',');
  std::vector<int> labels;
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(labels.emplace_back(),
                     given.empty() ? GuessLabel(table) : table.header.Find(name));
  }
  return labels;
}

// Such as "label_name" beside "label", which would give the answer away.
bool RestatesLabel(const ColumnProfile& column, const ColumnProfile& label) {
  const std::string name = absl::AsciiStrToLower(label.name());
  return (column.HasWord({name}) || column.HasWord({"label", "class", "target"})) &&
         column.LooksLikeClasses() &&
         column.survey().Values().size() == label.survey().Values().size();
}

void NoteColumns(const std::string& text, const std::vector<std::string>& names,
                 Recognized& found) {
  if (!names.empty()) found.notes.push_back(text + Listed(names) + ".");
}

absl::Status ChooseFeatures(const ProfiledTable& table, const std::vector<int>& labels,
                            Recognized& found) {
  const int label = labels[0];
  pb::Source::Csv& csv = *found.train.mutable_csv();
  std::vector<std::string> no_features, unreadable, encoded, gappy;
  for (int i = 0; i < std::ssize(table.columns); ++i) {
    const ColumnProfile& column = table.columns[i];
    const ColumnSurvey& survey = column.survey();
    if (std::ranges::count(labels, i) > 0 || table.header.IsUnnamed(i)) continue;
    if (column.NamesGroups() || RestatesLabel(column, table.columns[label])) {
      if (column.NamesGroups() && found.group_column.empty()) found.group_column = column.name();
      no_features.push_back(column.name());
    } else if (column.IsId() || TellsPosition(table, column, found.regression)) {
      csv.has_id() ? no_features.push_back(column.name()) : csv.set_id(column.name());
    } else if (!survey.IsText() && !column.grouped_number().empty()) {
      return BadInput(
          "the column %s has numbers with thousands separators, such as '%s'. Save them without.",
          Shown(column.name()), column.grouped_number());
    } else if (survey.IsText() ? survey.HasTooManyValues()
                               : !column.HoldsQuantized() &&
                                     (!survey.IsNumeric() || column.MixesNumbersAndCodes())) {
      unreadable.push_back(column.name());
    } else {
      if (survey.IsText() || column.HoldsQuantized()) encoded.push_back(column.name());
      if (column.HoldsQuantized()) csv.add_categories(column.name());
      if (survey.HasGaps()) gappy.push_back(column.name());
    }
  }
  for (const auto* names : {&no_features, &unreadable})
    csv.mutable_ignore()->Add(names->begin(), names->end());
  if (!gappy.empty()) csv.mutable_fill()->set_method(pb::Source::Csv::Fill::MEAN);
  if (csv.has_id())
    found.notes.push_back(
        "The column " + Shown(csv.id()) +
        " names the rows. To learn from it, remove 'id', and add 1 to model.input.");
  NoteColumns("Times, counters, ids and copies of the label are ignored: ", no_features, found);
  NoteColumns("Free text, dates, codes, numbers with units and empty columns are ignored: ",
              unreadable, found);
  NoteColumns("Text becomes one feature for each of its values, in ", encoded, found);
  NoteColumns("Cells without a value get their column's mean, in ", gappy, found);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Recognized> SurveyTable(const Path& path, const TableHints& hints) {
  Recognized found;
  pb::Source::Csv& csv = *found.train.mutable_csv();
  csv.set_path(path);
  if (!hints.encoding.empty()) csv.set_encoding(hints.encoding);
  ASSIGN_OR_RETURN(const ProfiledTable table, ProfileWithOrWithoutHeader(csv, hints.label));
  if (!csv.header())
    found.notes.emplace_back("The file has no header, so its columns are numbered from 1.");
  const absl::StatusOr<std::vector<int>> labels = LabelsOf(table, hints.label);
  RETURN_IF_ERROR(At(path.string(), labels.status()));
  for (const int label : *labels) {
    const ColumnProfile& column = table.columns[label];
    found.regression |=
        column.HoldsValues() || (labels->size() > 1 && column.survey().Values().size() > 2);
    csv.add_label(table.header.names[label]);
  }
  found.multi_label = labels->size() > 1 && !found.regression;
  if (hints.label.empty())
    found.notes.push_back("The label is taken to be the column " + Shown(csv.label(0)) +
                          ". For another: octavo init --label COLUMN");
  RETURN_IF_ERROR(At(path.string(), ChooseFeatures(table, *labels, found)));
  return found;
}

}  // namespace octavo
