#pragma once

#include <optional>

#include "data/dataset.h"
#include "data/tables/header.h"

namespace octavo {

// Which columns of a file a job reads, and as what.
struct Columns {
  std::vector<int> features;
  std::optional<int> label, id;
  std::vector<int> unnamed;  // They would be features if they had names, so they must be empty.
};

// The features are the model's if it has any, else the source's `features`, else all that have a
// name and no other use.
absl::StatusOr<Columns> ChooseColumns(const CsvHeader& header, const pb::Source::Csv& spec,
                                      const DataContext& context);

}  // namespace octavo
