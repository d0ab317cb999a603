#include "data/tables/column_survey.h"

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "data/tables/cells.h"

namespace octavo {

std::string CategoryKey(std::string_view cell) {
  return absl::AsciiStrToLower(Composed(ClassIn(cell)));
}

void ColumnSurvey::See(std::string_view cell) {
  if (cell.empty() || MarksMissingValue(cell)) return void(++missing_);
  int64_t& kind = TruthValueIn(cell)        ? truths_
                  : NumberIn(cell)          ? numbers_
                  : LooksLikeQuantity(cell) ? quantities_
                                            : words_;
  if (++kind == 1 && &kind == &words_) first_word_ = cell;
  has_other_words_ |= &kind == &words_ && cell != first_word_;
  if (HasTooManyValues()) return;
  Value& value = values_[CategoryKey(cell)];
  if (value.count++ == 0) value.spelling = Composed(ClassIn(cell));
}

bool ColumnSurvey::IsNumeric() const {
  if (numbers_ == 0) return truths_ > 0 && words_ + quantities_ == 0;
  return numbers_ + truths_ > words_ + quantities_ || (quantities_ == 0 && !has_other_words_);
}

int64_t ColumnSurvey::CountOf(std::string_view cell) const {
  const auto value = values_.find(CategoryKey(cell));
  return value == values_.end() ? 0 : value->second.count;
}

std::vector<std::string> ColumnSurvey::Values() const {
  std::vector<std::string> spellings;
  spellings.reserve(values_.size());
  for (const auto& [key, value] : values_) spellings.push_back(value.spelling);
  return spellings;
}

absl::StatusOr<std::vector<ColumnSurvey>> SurveyColumns(const TableFile& table,
                                                        const std::vector<int>& columns,
                                                        int64_t most_rows) {
  std::vector<ColumnSurvey> surveys(columns.size());
  const auto see = [&](const CsvReader& row) {
    for (size_t i = 0; i < columns.size(); ++i) surveys[i].See(CellOf(row.cells(), columns[i]));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(table.ForEachRow(see, columns.empty() ? 0 : most_rows));
  return surveys;
}

}  // namespace octavo
