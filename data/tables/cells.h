// What a table's cells mean.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/status.h"

namespace octavo {

// Without the spaces around it, non-breaking ones too.
std::string_view Trimmed(std::string_view cell);

// A finite number with a decimal point or comma, or `true` or `false` as 1 or 0.
std::optional<double> NumberIn(std::string_view cell);

// `true` or `yes` as 1, and `false` or `no` as 0, in any letter case.
std::optional<double> TruthValueIn(std::string_view cell);

// Whether it is how a program writes a missing value: `NA`, `NaN`, `null` and the like.
bool MarksMissingValue(std::string_view cell);

// Whether a cell that is no plain number begins like one, as "12 kg", "$1,200" and dates do.
bool LooksLikeQuantity(std::string_view cell);

// Whether a cell that is no number still holds a value, which must not be filled over. A
// spreadsheet's "#DIV/0!" does not.
bool HasDigits(std::string_view cell);

// The class that a label names. Programs write the class 3 as "3.0" too.
std::string ClassIn(std::string_view cell);

// Watches a file's numbers for marks that may separate thousands, not decimals.
class DecimalMarks {
 public:
  // `place` is asked for only if the cell is kept as an example.
  template <class Place>
  void See(std::string_view number, Place place) {
    const size_t at = number.find_first_of(".,");
    if (at == std::string_view::npos) return;
    Use& use = number[at] == '.' ? point_ : comma_;
    if (use.certain) return;
    use.certain = !MayGroup(number, at);
    if (use.example.empty()) use.example = "'" + std::string(number) + "' (" + place() + ")";
  }

  // Refuses a file with both marks, or with only doubtful uses of one that is not `expected`.
  absl::Status Check(char expected) const;

 private:
  struct Use {
    std::string example;
    bool certain = false;
  };
  static bool MayGroup(std::string_view number, size_t mark);

  Use point_, comma_;
};

}  // namespace octavo
