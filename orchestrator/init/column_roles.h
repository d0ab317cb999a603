// What a table's column is for, as far as its name and its cells tell.
#pragma once

#include "data/tables/column_survey.h"
#include "orchestrator/init/table_survey.h"

namespace octavo {

class ColumnProfile {
 public:
  explicit ColumnProfile(std::string name);

  void See(std::string_view cell);

  const std::string& name() const { return name_; }
  const ColumnSurvey& survey() const { return survey_; }

  // Whether it could hold a few classes, and not values to predict.
  bool LooksLikeClasses() const;
  bool HoldsValues() const { return survey_.IsNumeric() && labels_.AreValues(); }
  // Whether it mixes numbers with many cells such as "A/5 21171", which cannot be filled over.
  bool MixesNumbersAndCodes() const { return 10 * coded_cells_ > survey_.filled(); }
  // A cell such as "1,234.5", or empty if there is none.
  const std::string& grouped_number() const { return grouped_number_; }
  // A time or a counter, which tells where in the file a row is.
  // For a regression, a setting that is swept in even steps is none.
  bool TellsPosition(bool regression) const;
  // Whether it has few enough values, such as "3+" or "18-25", to be categories.
  bool HoldsQuantized() const;
  // An id of a row or of a group of rows.
  bool IsId() const;
  // Whether it tells who or what was measured, and each of several has many rows.
  bool NamesGroups() const;
  // Such as x or accel_y.
  bool IsNamedAsAxis() const;
  bool HasWord(std::initializer_list<std::string_view> words) const;

 private:
  std::string name_, grouped_number_;
  std::vector<std::string> words_;  // Of the name, in lower case.
  ColumnSurvey survey_;
  LabelSurvey labels_;
  std::optional<double> last_, last_step_;
  int64_t steps_ = 0, falls_ = 0, rises_ = 0, equal_steps_ = 0;
  double least_ = HUGE_VAL;
  std::set<uint64_t> first_cells_;  // Their hashes.
  int64_t first_cell_count_ = 0, coded_cells_ = 0;
};

}  // namespace octavo
