#include "data/tables/columns.h"

#include <set>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "data/labels/targets.h"
#include "data/tables/column_survey.h"

namespace octavo {
namespace {

// Linear in the columns where names match exactly, as tables may have 100,000 of them.
absl::StatusOr<std::vector<int>> FindAll(const CsvHeader& header,
                                         const std::vector<std::string>& names) {
  std::multimap<std::string_view, int> places;
  for (int i = 0; i < std::ssize(header.names); ++i) places.emplace(header.names[i], i);
  std::vector<int> columns;
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(columns.emplace_back(),
                     places.count(name) == 1 ? places.find(name)->second : header.Find(name));
  }
  return columns;
}

absl::StatusOr<std::vector<std::string>> ChosenNames(const CsvHeader& header,
                                                     const pb::Source::Csv& spec,
                                                     const Columns& others) {
  if (!spec.features().empty() && !spec.ignore().empty())
    return BadInput("the source has both 'features' and 'ignore'. Keep one of them.");
  if (!spec.features().empty())
    return std::vector<std::string>(spec.features().begin(), spec.features().end());
  ASSIGN_OR_RETURN(const std::vector<int> listed,
                   FindAll(header, {spec.ignore().begin(), spec.ignore().end()}));
  const std::set<int> ignored(listed.begin(), listed.end());
  std::vector<std::string> names;
  for (int i = 0; i < std::ssize(header.names); ++i) {
    if (!ignored.contains(i) && !others.IsLabel(i) && i != others.id && i != others.group &&
        i != others.recording && !header.IsUnnamed(i))
      names.push_back(header.names[i]);
  }
  return names;
}

// Finds the features that are text, and their values. Most tables have none, which their first rows
// show.
absl::Status FindCategories(const TableFile& table, const pb::Source::Csv& spec,
                            const std::vector<int>& features, pb::Preprocessing& record) {
  constexpr int64_t kFirstRows = 100;
  ASSIGN_OR_RETURN(const std::vector<int> listed,
                   FindAll(table.header, {spec.categories().begin(), spec.categories().end()}));
  ASSIGN_OR_RETURN(std::vector<ColumnSurvey> surveys, SurveyColumns(table, features, kFirstRows));
  const auto is_listed = [&](int column) { return std::ranges::count(listed, column) > 0; };
  std::vector<int> candidates;
  for (size_t i = 0; i < features.size(); ++i) {
    if (!surveys[i].IsSurelyNumeric() || is_listed(features[i])) candidates.push_back(features[i]);
  }
  ASSIGN_OR_RETURN(surveys, SurveyColumns(table, candidates));
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (!surveys[i].IsText() && !is_listed(candidates[i])) continue;
    const std::string& name = table.header.names[candidates[i]];
    const std::vector<std::string> values = surveys[i].Values();
    if (!std::ranges::all_of(values, IsUtf8))
      return BadInput("the column %s is not UTF-8 text. %s", Shown(name), kEncodingFix);
    if (surveys[i].HasTooManyValues()) {
      return BadInput(
          "the column %s holds more than %d different texts, which is too many for categories. If "
          "it names the rows, give it as 'id'; else 'ignore' it.",
          Shown(name), ColumnSurvey::kMostCategories);
    }
    if (values.empty()) continue;
    pb::Preprocessing::Categories& categories = *record.add_categories();
    categories.set_column(name);
    categories.mutable_values()->Add(values.begin(), values.end());
  }
  return absl::OkStatus();
}

absl::StatusOr<pb::Preprocessing> NewRecord(const TableFile& table, const pb::Source::Csv& spec,
                                            const Columns& others) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ChosenNames(table.header, spec, others));
  ASSIGN_OR_RETURN(const std::vector<int> features, FindAll(table.header, names));
  if (names.empty())
    return BadInput(
        "no column is left as a feature. Separate cells by commas, semicolons, tabs or bars, and "
        "check 'ignore'.");
  pb::Preprocessing record;
  for (const int column : features) record.add_columns(table.header.names[column]);
  RETURN_IF_ERROR(FindCategories(table, spec, features, record));
  if (!spec.header()) {
    record.set_table_width(static_cast<int32_t>(table.header.names.size()));
    record.set_label_column(others.label.value_or(0));
  }
  return record;
}

const pb::Preprocessing::Categories* CategoriesOf(const pb::Preprocessing& record,
                                                  const std::string& column) {
  const auto found =
      std::ranges::find(record.categories(), column, &pb::Preprocessing::Categories::column);
  return found == record.categories().end() ? nullptr : &*found;
}

absl::Status FindFeatures(const CsvHeader& header, Columns& columns) {
  const auto& names = columns.record.columns();
  ASSIGN_OR_RETURN(const std::vector<int> places, FindAll(header, {names.begin(), names.end()}));
  for (int i = 0; i < names.size(); ++i) {
    Columns::Feature& feature = columns.features.emplace_back(Columns::Feature{places[i]});
    if (const auto* categories = CategoriesOf(columns.record, names[i])) {
      for (int place = 0; place < categories->values_size(); ++place)
        feature.categories[CategoryKey(categories->values(place))] = place;
    }
    columns.width += feature.width();
  }
  return absl::OkStatus();
}

// A window may also be flat, or an image of one row or one channel.
absl::Status CheckFitsInput(const Columns& columns, const pb::Source::Csv& spec, Shape input) {
  const Shape given = input, own = spec.has_window() ? Shape{spec.window().rows(), columns.width}
                                                     : Shape{columns.width};
  std::erase(input, 1);
  if (given.empty() || (Elements(given) == Elements(own) &&
                        (!spec.has_window() || input.size() < 2 || input == own)))
    return absl::OkStatus();
  const bool lacks_window = !spec.has_window() && given.size() == 2 && given[1] == columns.width;
  return BadInput(
      "it has %s (%s), but model.input is %s. %s", Counted(columns.width, "feature"),
      Listed(FeatureNames(columns.record)), ToString(given),
      lacks_window
          ? absl::StrFormat("For samples of %1$d rows, set csv.window to %1$d.", given[0])
          : "Set that to " + ToString(own) + ", or choose columns with 'features' or 'ignore'.");
}

}  // namespace

absl::StatusOr<Columns> ChooseColumns(const TableFile& table, const pb::Source::Csv& spec,
                                      const DataContext& context) {
  const CsvHeader& header = table.header;
  Columns columns;
  ASSIGN_OR_RETURN(
      const std::vector<int> labels,
      FindAll(header, InModelsOrder({spec.label().begin(), spec.label().end()}, context)));
  if (std::set(labels.begin(), labels.end()).size() < labels.size())
    return BadInput("'label' names a column twice. Name each once.");
  if (!labels.empty()) columns.label = labels[0];
  if (labels.size() > 1) columns.targets = labels;
  // Rows to predict for may lack these two.
  const bool is_for_job = !labels.empty() || !context.key.empty();
  if (const std::string& within = spec.window().within();
      !within.empty() && (is_for_job || header.Find(within).ok())) {
    ASSIGN_OR_RETURN(columns.recording, header.Find(within));
  }
  if (spec.has_id() && (!labels.empty() || header.Find(spec.id()).ok())) {
    ASSIGN_OR_RETURN(columns.id, header.Find(spec.id()));
  }
  if (context.holdout && context.holdout->by().has_column()) {
    ASSIGN_OR_RETURN(columns.group, header.Find(context.holdout->by().column()));
  }
  const bool is_new = context.known.columns().empty();
  ASSIGN_OR_RETURN(columns.record,
                   is_new ? NewRecord(table, spec, columns) : TableFieldsOf(context.known));
  RETURN_IF_ERROR(FindFeatures(header, columns));
  for (int i = columns.features[0].column;
       is_new && spec.features().empty() && i < std::ssize(header.names); ++i) {
    if (header.names[i].empty()) columns.unnamed.push_back(i);
  }
  for (const Columns::Feature& feature : columns.features) {
    if (columns.IsLabel(feature.column))
      return BadInput("the label '%s' is among the features. Remove it from those.",
                      header.names[feature.column]);
  }
  RETURN_IF_ERROR(CheckFitsInput(columns, spec, context.input));
  return columns;
}

pb::Preprocessing TableFieldsOf(const pb::Preprocessing& all) {
  pb::Preprocessing table;
  *table.mutable_columns() = all.columns();
  *table.mutable_categories() = all.categories();
  if (!all.has_table_width()) return table;
  table.set_table_width(all.table_width());
  table.set_label_column(all.label_column());
  return table;
}

absl::Status NumberLikeTraining(const pb::Preprocessing& known, CsvHeader& header) {
  const int64_t width = std::ssize(header.names);
  if (known.has_table_width() && width == known.table_width()) return absl::OkStatus();
  if (known.has_table_width() && width + 1 == known.table_width()) {
    for (int64_t i = known.label_column(); i < width; ++i) header.names[i] = absl::StrCat(i + 2);
    return absl::OkStatus();
  }
  if (width == known.columns_size()) {
    header.names = {known.columns().begin(), known.columns().end()};
    return absl::OkStatus();
  }
  return BadInput(
      "it has no header, and %s. Give it the training data's columns, with or without the label, "
      "or only the model's %d features.",
      Counted(width, "column"), known.columns_size());
}

std::vector<std::string> FeatureNames(const pb::Preprocessing& record) {
  std::vector<std::string> names;
  for (const std::string& column : record.columns()) {
    const auto* categories = CategoriesOf(record, column);
    if (categories == nullptr) names.push_back(column);
    for (int i = 0; categories != nullptr && i < categories->values_size(); ++i)
      names.push_back(absl::StrCat(column, "=", categories->values(i)));
  }
  return names;
}

bool NamesLabels(const std::string& name) {
  static const std::set<std::string> kNames = {"label", "labels", "class", "target", "outcome"};
  return kNames.contains(absl::AsciiStrToLower(name));
}

}  // namespace octavo
