#include "base/text.h"

#include <utf8proc.h>

#include <algorithm>
#include <clocale>
#include <cmath>
#include <cstdlib>
#include <memory>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace octavo {
namespace {

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t best =
          std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter == b[j - 1] ? 0 : 1)});
      diagonal = row[j];
      row[j] = best;
    }
  }
  return row.back();
}

}  // namespace

std::string Listed(const std::vector<std::string>& items, std::string_view conjunction,
                   size_t most) {
  constexpr size_t kLongest = 300;
  std::vector<std::string> shown;
  for (size_t i = 0; i < std::min(items.size(), most); ++i)
    shown.push_back(Shown(items[i], kLongest));
  if (items.size() > most) shown.push_back(absl::StrCat(items.size() - most, " more"));
  if (shown.size() < 2) return shown.empty() ? "none" : shown[0];
  return absl::StrFormat("%s %s %s", absl::StrJoin(shown.begin(), shown.end() - 1, ", "),
                         conjunction, shown.back());
}

std::optional<std::string> Nearest(std::string_view word, const std::vector<std::string>& choices) {
  const std::string lower = absl::AsciiStrToLower(std::string(word));
  std::optional<std::string> nearest;
  size_t least = std::max<size_t>(lower.size() / 3, lower.size() > 3 ? 2 : 1) + 1;
  for (const std::string& choice : choices) {
    size_t distance = EditDistance(lower, choice);
    // "batch_size" is meant as "batch", though many letters apart.
    const bool nested = absl::StrContains(lower, choice) || absl::StrContains(choice, lower);
    if (nested && std::min(lower.size(), choice.size()) > 3)
      distance = std::min<size_t>(distance, 2);
    if (distance < least) {
      least = distance;
      nearest = choice;
    }
  }
  return nearest;
}

std::string Suggestion(std::string_view word, const std::vector<std::string>& choices) {
  if (const auto nearest = Nearest(word, choices)) return "Did you mean '" + *nearest + "'?";
  return absl::StrFormat("Use %s.", Listed(choices, "or", 30));
}

bool IsUtf8(const std::string& text) {
  static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t before = uselocale(kUtf8);
  const bool valid = std::mbstowcs(nullptr, text.c_str(), 0) != static_cast<size_t>(-1);
  uselocale(before);
  return valid;
}

std::string Composed(const std::string& text) {
  if (std::ranges::all_of(text, absl::ascii_isascii)) return text;
  const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> composed(
      utf8proc_NFC(reinterpret_cast<const utf8proc_uint8_t*>(text.c_str())), std::free);
  return composed != nullptr ? reinterpret_cast<const char*>(composed.get()) : text;
}

std::string Shown(const std::string& text, size_t longest) {
  const std::string start = text.size() > longest ? text.substr(0, longest) + "..." : text;
  const bool plain = IsUtf8(start) && std::ranges::none_of(start, absl::ascii_iscntrl);
  return plain ? start : IsUtf8(start) ? absl::Utf8SafeCHexEscape(start) : absl::CHexEscape(start);
}

bool IsWord(const std::string& text, std::string_view marks) {
  return !text.empty() && text[0] != '-' && text[0] != '.' &&
         std::ranges::all_of(text, [&](char c) {
           return absl::ascii_isalnum(c) || marks.find(c) != std::string_view::npos;
         });
}

std::string ShellQuoted(const std::string& text) {
  if (!text.empty() && IsWord("_" + text, "_-+=.,/:@%")) return text;
  return "'" + absl::StrReplaceAll(text, {{"'", "'\\''"}}) + "'";
}

std::string ShellCommand(const std::vector<std::string>& words) {
  return absl::StrJoin(
      words, " ", [](std::string* line, const std::string& word) { *line += ShellQuoted(word); });
}

std::string WithCommas(int64_t number) {
  std::string text = absl::StrCat(number);
  for (int64_t at = std::ssize(text) - 3; at > (number < 0 ? 1 : 0); at -= 3)
    text.insert(at, 1, ',');
  return text;
}

std::string Counted(int64_t number, std::string_view noun) {
  const char* plural = noun.ends_with("ch") || noun.ends_with('s') ? "es" : "s";
  return absl::StrFormat("%s %s%s", WithCommas(number), noun, number == 1 ? "" : plural);
}

std::string ByteSize(int64_t bytes) {
  if (bytes < 1024) return absl::StrCat(bytes, " B");
  double size = static_cast<double>(bytes) / 1024;
  const char* unit = "KMGTPE";
  for (; size >= 1024; size /= 1024) ++unit;
  return absl::StrFormat("%.1f %ciB", size, *unit);
}

std::string Duration(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 60) return absl::StrCat(whole, "s");
  if (whole < 3600) return absl::StrFormat("%dm%02ds", whole / 60, whole % 60);
  return absl::StrFormat("%dh%02dm", whole / 3600, whole / 60 % 60);
}

std::string Table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      absl::StrAppend(&line, row[i], std::string(widths[i] + 2 - row[i].size(), ' '));
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

std::string AsLines(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) text += line + "\n";
  return text;
}

}  // namespace octavo
