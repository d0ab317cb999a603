#include "data/tables/header.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "absl/strings/match.h"
#include "base/text.h"
#include "data/tables/cells.h"
#include "data/tables/csv_reader.h"

namespace octavo {
namespace {

constexpr char kHoldsNumbers[] = "this row holds numbers, not names.";

struct Candidate {
  int64_t Filled() const {
    return std::ranges::count_if(header.names, std::not_fn(&std::string::empty));
  }
  int64_t Numbers() const {
    return std::ranges::count_if(header.names,
                                 [](const auto& cell) { return NumberIn(cell).has_value(); });
  }
  // The greater the likelier.
  auto Rank() const { return std::tuple(has_expected, Filled() > 1, -header.line, Filled()); }

  CsvHeader header;
  bool has_expected = false;
};

absl::StatusOr<std::vector<Candidate>> FirstRows(const InputFile& file, char delimiter,
                                                 const std::string& expected) {
  constexpr size_t kRows = 100;
  constexpr int64_t kBytes = 4 << 20;
  std::vector<Candidate> rows;
  for (CsvReader reader(file, delimiter); rows.size() < kRows && reader.end() < kBytes;) {
    const absl::StatusOr<bool> found = reader.Next();
    if (rows.empty()) RETURN_IF_ERROR(found.status());
    if (!found.value_or(false)) break;
    Candidate& row = rows.emplace_back(Candidate{{delimiter, reader.line()}});
    for (const std::string& cell : reader.cells()) {
      row.header.names.emplace_back(Trimmed(cell));
      row.has_expected |=
          !expected.empty() &&
          absl::EqualsIgnoreCase(Composed(row.header.names.back()), Composed(expected));
    }
  }
  return rows;
}

// A title has fewer cells than the rows of the table, and no header comes after a row of numbers.
Candidate Likeliest(const std::vector<Candidate>& rows) {
  std::vector<int64_t> counts;
  for (const Candidate& row : rows) counts.push_back(row.Filled());
  std::ranges::sort(counts);
  const int64_t typical = counts[counts.size() / 2], least = typical > 2 ? typical - 1 : typical;
  const Candidate* first = nullptr;
  for (const Candidate& row : rows) {
    if (row.Filled() < least) continue;
    if (row.has_expected) return row;
    if (first == nullptr) first = &row;
    if (2 * row.Numbers() >= row.Filled()) break;
  }
  // Rows may have more cells than their header, which is then reported.
  const auto named = std::ranges::find_if(
      rows, [](const Candidate& row) { return row.has_expected && row.Filled() > 1; });
  return named != rows.end() && &*named < first ? *named : *first;
}

// Tries each delimiter, and has `choose` take one of the first rows.
absl::StatusOr<Candidate> BestRow(const InputFile& file, const std::string& expected,
                                  Candidate (*choose)(const std::vector<Candidate>&)) {
  std::optional<Candidate> best;
  absl::Status unreadable;
  for (const char delimiter : {',', ';', '\t', '|'}) {
    const absl::StatusOr<std::vector<Candidate>> rows = FirstRows(file, delimiter, expected);
    unreadable.Update(rows.status());
    if (!rows.ok() || rows->empty()) continue;
    Candidate candidate = choose(*rows);
    if (!best || candidate.Rank() > best->Rank()) best = std::move(candidate);
  }
  if (best) return *std::move(best);
  return unreadable.ok() ? BadInput("%s is empty. Check the path.", file.path().string())
                         : unreadable;
}

}  // namespace

absl::StatusOr<int> CsvHeader::Find(const std::string& name) const {
  const bool exact = std::ranges::count(names, name) > 0;
  const auto matches = [&](const std::string& other) {
    return exact ? other == name : absl::EqualsIgnoreCase(Composed(other), Composed(name));
  };
  const int64_t count = std::ranges::count_if(names, matches);
  if (count == 1) return std::ranges::find_if(names, matches) - names.begin();
  if (count > 1)
    return BadInput("%d columns are called '%s'. Rename all but one.", count, Shown(name));
  const std::optional<std::string> nearest =
      names.size() > 10 ? Nearest(name, names) : std::nullopt;
  return BadInput(
      "no column is called '%s'. %s", Shown(name),
      nearest ? "Did you mean '" + *nearest + "'?" : "The header has " + Listed(names) + ".");
}

bool CsvHeader::IsUnnamed(int column) const {
  return names[column].empty() || names[column].starts_with("Unnamed: 0");
}

bool LacksHeader(const absl::Status& status) {
  return absl::StrContains(status.message(), kHoldsNumbers);
}

absl::StatusOr<CsvHeader> NumberColumns(const InputFile& file) {
  // Decimal commas split a row too, so a delimiter that is no comma goes first.
  ASSIGN_OR_RETURN(Candidate first, BestRow(file, "", [](const std::vector<Candidate>& rows) {
                     Candidate row = rows[0];
                     row.has_expected = row.header.delimiter != ',' && row.header.names.size() > 1;
                     return row;
                   }));
  first.header.line = 0;
  for (size_t i = 0; i < first.header.names.size(); ++i)
    first.header.names[i] = absl::StrCat(i + 1);
  return std::move(first.header);
}

absl::StatusOr<CsvHeader> FindHeader(const InputFile& file, const std::string& expected) {
  absl::StatusOr<Candidate> best = BestRow(file, expected, Likeliest);
  RETURN_IF_ERROR(best.status());
  const std::string place = absl::StrCat(file.path().string(), ":", best->header.line);
  if (!std::ranges::all_of(best->header.names, IsUtf8))
    return BadInput("%s: the header is not UTF-8 text. %s", place, kEncodingFix);
  const bool counts_from_zero = std::ranges::count(best->header.names, "0") == 1 &&
                                std::ranges::count(best->header.names, "1") == 1;
  if (!best->has_expected && !counts_from_zero && 2 * best->Numbers() > best->Filled())
    return BadInput("%s: %s If the file has no header, set csv.header to false.", place,
                    kHoldsNumbers);
  return std::move(best->header);
}

}  // namespace octavo
