#include "data/tables/columns.h"

#include <set>

#include "base/text.h"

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

absl::StatusOr<std::vector<std::string>> FeatureNames(const CsvHeader& header,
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
    if (!ignored.contains(i) && i != others.label && i != others.id && !header.IsUnnamed(i))
      names.push_back(header.names[i]);
  }
  return names;
}

}  // namespace

absl::StatusOr<Columns> ChooseColumns(const CsvHeader& header, const pb::Source::Csv& spec,
                                      const DataContext& context) {
  Columns columns;
  if (spec.has_label()) {
    ASSIGN_OR_RETURN(columns.label, header.Find(spec.label()));
  }
  if (spec.has_id() && (spec.has_label() || header.Find(spec.id()).ok())) {
    ASSIGN_OR_RETURN(columns.id, header.Find(spec.id()));
  }
  ASSIGN_OR_RETURN(const std::vector<std::string> names,
                   context.columns.empty() ? FeatureNames(header, spec, columns) : context.columns);
  ASSIGN_OR_RETURN(columns.features, FindAll(header, names));
  if (names.empty())
    return BadInput(
        "no column is left as a feature. Separate cells by commas, semicolons, tabs or bars, and "
        "check 'ignore'.");
  for (int i = columns.features[0];
       context.columns.empty() && spec.features().empty() && i < std::ssize(header.names); ++i) {
    if (header.names[i].empty()) columns.unnamed.push_back(i);
  }
  if (std::ranges::count(columns.features, columns.label) > 0)
    return BadInput("the label '%s' is among the features. Remove it from those.", spec.label());
  if (!context.input.empty() && std::ssize(names) != Elements(context.input)) {
    return BadInput(
        "it has %s (%s), but model.input is %s. Set that to [%d], or choose columns with "
        "'features' or 'ignore'.",
        Counted(std::ssize(names), "feature"), Listed(names), ToString(context.input),
        names.size());
  }
  return columns;
}

}  // namespace octavo
