// What kind of cells a column holds.
#pragma once

#include <map>

#include "data/tables/table_file.h"

namespace octavo {

// What all spellings of a category share, whatever their letter case and Unicode form.
std::string CategoryKey(std::string_view cell);

class ColumnSurvey {
 public:
  // A column with more values than this holds names or free text, which one-hot features cannot.
  static constexpr int64_t kMostCategories = 256;

  void See(std::string_view cell);

  // Whether it holds only truth values, or mostly numbers, or numbers and one word for their gaps.
  bool IsNumeric() const;
  // Whether later rows are unlikely to make it text.
  bool IsSurelyNumeric() const { return numbers_ > truths_ + words_ + quantities_; }
  // Whether it has cells such as "3+" or "12 kg", which must not be filled over.
  bool HasQuantities() const { return quantities_ > 0; }
  // Whether they are words or codes, and not numbers with units or dates.
  bool IsText() const { return !IsNumeric() && truths_ + words_ > quantities_; }
  bool HasGaps() const { return missing_ > 0 || (IsNumeric() && words_ + quantities_ > 0); }
  bool HasTooManyValues() const { return std::ssize(values_) > kMostCategories; }
  int64_t filled() const { return numbers_ + truths_ + words_ + quantities_; }
  // The count of a value's cells. Both are complete only if there are not too many values.
  int64_t CountOf(std::string_view cell) const;
  std::vector<std::string> Values() const;

 private:
  struct Value {
    std::string spelling;
    int64_t count = 0;
  };

  int64_t numbers_ = 0, truths_ = 0, words_ = 0, quantities_ = 0, missing_ = 0;
  std::string first_word_;
  bool has_other_words_ = false;
  std::map<std::string, Value> values_;  // By key.
};

// One for each of `columns`, from at most so many rows.
absl::StatusOr<std::vector<ColumnSurvey>> SurveyColumns(const TableFile& table,
                                                        const std::vector<int>& columns,
                                                        int64_t most_rows = INT64_MAX);

}  // namespace octavo
