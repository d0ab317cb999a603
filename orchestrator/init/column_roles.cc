#include "orchestrator/init/column_roles.h"

#include <algorithm>
#include <regex>

#include "absl/strings/ascii.h"
#include "base/hash.h"
#include "data/tables/cells.h"

namespace octavo {
namespace {

bool HasThousandsSeparators(std::string_view cell) {
  constexpr size_t kLongestNumber = 40;
  static const std::regex kGrouped(
      "[-+]?[1-9][0-9]{0,2}(,|\\.|'| |\u00A0|\u202F)[0-9]{3}(\\1[0-9]{3})*([.,][0-9]+)?");
  return cell.size() <= kLongestNumber && std::regex_match(cell.begin(), cell.end(), kGrouped);
}

}  // namespace

// "PassengerId" and "passenger_id" have the same words.
ColumnProfile::ColumnProfile(std::string name) : name_(std::move(name)) {
  char before = ' ';
  for (const char letter : name_) {
    const bool starts_word = !absl::ascii_isalnum(before) ||
                             (absl::ascii_islower(before) && absl::ascii_isupper(letter));
    if (absl::ascii_isalnum(letter))
      (starts_word ? words_.emplace_back() : words_.back()) += absl::ascii_tolower(letter);
    before = letter;
  }
}

void ColumnProfile::See(std::string_view cell) {
  constexpr int64_t kFirstCells = 2000;
  survey_.See(cell);
  if (!cell.empty() && first_cell_count_ < kFirstCells) {
    ++first_cell_count_;
    first_cells_.insert(Hash(cell));
  }
  const std::optional<double> number = NumberIn(cell);
  if (!number && HasDigits(cell)) {
    ++coded_cells_;
    if (grouped_number_.empty() && HasThousandsSeparators(cell)) grouped_number_ = cell;
  }
  if (!number) return;
  labels_.See(*number);
  least_ = std::min(least_, *number);
  if (last_) {
    const double step = *number - *last_;
    ++steps_;
    rises_ += step > 0 ? 1 : 0;
    falls_ += step < 0 ? 1 : 0;
    equal_steps_ += last_step_ && std::abs(step - *last_step_) < 1e-3 * std::abs(step) ? 1 : 0;
    last_step_ = step;
  }
  last_ = number;
}

bool ColumnProfile::HasWord(std::initializer_list<std::string_view> words) const {
  return std::ranges::find_first_of(words_, words) != words_.end();
}

bool ColumnProfile::LooksLikeClasses() const {
  return !HoldsValues() && !survey_.HasTooManyValues() && survey_.Values().size() > 1 &&
         2 * std::ssize(survey_.Values()) <= survey_.filled();
}

bool ColumnProfile::TellsPosition(bool regression) const {
  constexpr int64_t kEnoughSteps = 20;
  constexpr double kYear2001InSeconds = 1e9;
  const bool is_named_as_time = HasWord({"time", "timestamp", "date", "datetime", "ts", "epoch",
                                         "t", "millis", "frame", "seconds", "elapsed"});
  if (!survey_.IsNumeric()) return is_named_as_time && !(survey_.IsText() && LooksLikeClasses());
  // A clock or a counter may start again with each recording.
  const bool runs_one_way =
      steps_ >= kEnoughSteps && 10 * std::min(rises_, falls_) < std::max(rises_, falls_);
  const bool counts = runs_one_way && 10 * equal_steps_ > 8 * steps_;
  const bool is_unix_time = least_ > kYear2001InSeconds;
  const bool numbers_rows = last_step_ == 1 && (least_ == 0 || least_ == 1);
  return (counts && (!regression || numbers_rows)) || HasWord({"timestamp", "datetime"}) ||
         (is_named_as_time && (runs_one_way || is_unix_time)) || (runs_one_way && is_unix_time);
}

bool ColumnProfile::HoldsQuantized() const {
  constexpr size_t kMostCodes = 20;
  return !survey_.IsText() && survey_.HasQuantities() && LooksLikeClasses() &&
         survey_.Values().size() <= kMostCodes;
}

bool ColumnProfile::IsId() const {
  const bool is_named_as_id =
      !words_.empty() && (words_.back() == "id" || HasWord({"uuid", "guid", "serial"}) ||
                          (words_.size() == 1 && HasWord({"index", "idx", "row"})));
  const bool hardly_repeats = 2 * std::ssize(first_cells_) > first_cell_count_;
  return is_named_as_id || (survey_.IsText() && hardly_repeats && first_cell_count_ > 10);
}

bool ColumnProfile::NamesGroups() const {
  constexpr int64_t kLeastGroups = 4;
  const bool is_named_as_group =
      (words_.size() == 1 || IsId()) && HasWord({"subject", "patient", "participant", "person",
                                                 "user", "speaker", "session", "recording"});
  return (is_named_as_group || IsId()) && !survey_.HasGaps() &&
         std::ssize(survey_.Values()) >= kLeastGroups &&
         2 * std::ssize(first_cells_) <= first_cell_count_;
}

bool ColumnProfile::IsNamedAsAxis() const {
  return HoldsValues() && HasWord({"x", "y", "z", "ax", "ay", "az", "gx", "gy", "gz"});
}

}  // namespace octavo
