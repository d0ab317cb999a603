#pragma once

#include <map>
#include <optional>

#include "data/dataset.h"
#include "data/tables/table_file.h"

namespace octavo {

// Which columns of a file a job reads, and as what.
struct Columns {
  struct Feature {
    int column;
    // For a column of text: the place of each value's feature, by its CategoryKey.
    std::map<std::string, int> categories;

    int64_t width() const { return std::max<int64_t>(std::ssize(categories), 1); }
  };

  std::vector<Feature> features;
  // Either the one label, or several that are numbers. `label` is then the first of those.
  std::optional<int> label;
  std::vector<int> targets;
  std::optional<int> id, group, recording;
  std::vector<int> unnamed;  // They would be features if they had names, so they must be empty.
  pb::Preprocessing record;  // What lets another file be read in the same way.
  int64_t width = 0;         // Of a row.

  bool IsLabel(int column) const {
    return column == label || std::ranges::count(targets, column) > 0;
  }
};

// The features are the model's if it has any, else the source's `features`, else all that have a
// name and no other use.
absl::StatusOr<Columns> ChooseColumns(const TableFile& table, const pb::Source::Csv& spec,
                                      const DataContext& context);

// The part of a preprocessing that says how columns become features.
pb::Preprocessing TableFieldsOf(const pb::Preprocessing& all);

// Gives the columns of a file without a header the numbers that they had in the training data. It
// may lack the label, or hold only the features.
absl::Status NumberLikeTraining(const pb::Preprocessing& known, CsvHeader& header);

// The name of each value of a sample, such as "speed" or "colour=red".
std::vector<std::string> FeatureNames(const pb::Preprocessing& record);

// Whether a column of this name is the label unless the user says otherwise.
bool NamesLabels(const std::string& name);

}  // namespace octavo
