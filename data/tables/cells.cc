#include "data/tables/cells.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace octavo {
namespace {

bool AllDigits(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit);
}

std::string_view Unsigned(std::string_view number) {
  return number.substr(number.starts_with('-') || number.starts_with('+') ? 1 : 0);
}

}  // namespace

std::string_view Trimmed(std::string_view cell) {
  constexpr std::string_view kSpaces[] = {" ", "\t", "\u00A0"};
  for (size_t before = 0; std::exchange(before, cell.size()) != cell.size();) {
    for (const std::string_view space : kSpaces) {
      if (cell.starts_with(space)) cell.remove_prefix(space.size());
      if (cell.ends_with(space)) cell.remove_suffix(space.size());
    }
  }
  return cell;
}

std::optional<double> NumberIn(std::string_view cell) {
  const auto plain = [](std::string_view text) -> std::optional<double> {
    double number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    if (error != std::errc() || end != text.end() || !std::isfinite(static_cast<float>(number)))
      return std::nullopt;
    return number;
  };
  if (const std::optional<double> number = plain(cell)) return number;
  std::string text = absl::AsciiStrToLower(std::string(Trimmed(cell)));
  if (text == "true" || text == "false") return text == "true" ? 1 : 0;
  std::ranges::replace(text, ',', '.');
  if (text.starts_with('+')) text.erase(0, 1);
  if (text.starts_with("\u2212")) text.replace(0, 3, "-");
  return plain(text);
}

std::optional<double> TruthValueIn(std::string_view cell) {
  const auto is = [&](absl::string_view word) {
    return absl::EqualsIgnoreCase({cell.data(), cell.size()}, word);
  };
  if (is("true") || is("yes")) return 1;
  if (is("false") || is("no")) return 0;
  return std::nullopt;
}

bool MarksMissingValue(std::string_view cell) {
  constexpr std::string_view kMarks[] = {"NA",  "N/A", "n/a",  "#N/A", "<NA>", "NaN",
                                         "nan", "NAN", "NULL", "null", "?"};
  return std::ranges::count(kMarks, cell) > 0;
}

bool LooksLikeQuantity(std::string_view cell) {
  for (const std::string_view currency : {"$", "\u20AC", "\u00A3", "\u00A5"}) {
    if (cell.starts_with(currency)) cell.remove_prefix(currency.size());
  }
  return AllDigits(Unsigned(Trimmed(cell)).substr(0, 1));
}

bool HasDigits(std::string_view cell) {
  return !cell.starts_with('#') && std::ranges::any_of(cell, absl::ascii_isdigit);
}

std::string ClassIn(std::string_view cell) {
  cell = Trimmed(cell);
  const size_t mark = cell.find_first_of(".,");
  const bool whole = mark != std::string_view::npos && AllDigits(Unsigned(cell.substr(0, mark))) &&
                     cell.find_first_not_of('0', mark + 1) == std::string_view::npos &&
                     cell.size() != mark + 4;
  return std::string(whole ? cell.substr(0, mark) : cell);
}

bool DecimalMarks::MayGroup(std::string_view number, size_t mark) {
  const std::string_view before = Unsigned(number.substr(0, mark)), after = number.substr(mark + 1);
  return AllDigits(before) && before.size() <= 3 && before[0] != '0' && AllDigits(after) &&
         after.size() == 3;
}

absl::Status DecimalMarks::Check(char expected) const {
  if (!point_.example.empty() && !comma_.example.empty()) {
    return BadInput(
        "it has numbers with a point and with a comma: %s and %s. Save them with one decimal mark, "
        "and without thousands separators.",
        point_.example, comma_.example);
  }
  const bool point = comma_.example.empty();
  const Use& use = point ? point_ : comma_;
  if (use.example.empty() || use.certain || expected == (point ? '.' : ','))
    return absl::OkStatus();
  return BadInput(
      "the mark in %s may separate decimals or thousands. For decimals, set 'decimal: %s' in the "
      "csv source; else save the numbers without separators.",
      use.example, point ? "point" : "comma");
}

}  // namespace octavo
