// Pieces of messages and reports.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace octavo {

// "a, b and c"; past `most` items, so many and a count of the rest.
std::string Listed(const std::vector<std::string>& items, std::string_view conjunction = "and",
                   size_t most = 10);

// The one of `choices` that `word` may be a slip for.
std::optional<std::string> Nearest(std::string_view word, const std::vector<std::string>& choices);

// "Did you mean 'x'?" if one of `choices` is close to `word`, else the choices.
std::string Suggestion(std::string_view word, const std::vector<std::string>& choices);

template <class Map>
std::vector<std::string> Keys(const Map& map) {
  std::vector<std::string> keys;
  keys.reserve(map.size());
  for (const auto& entry : map) keys.push_back(entry.first);
  return keys;
}

bool IsUtf8(const std::string& text);
// In Unicode's normal form C, in which names that look the same are the same. Text that is not
// UTF-8 stays as it is.
std::string Composed(const std::string& text);

// Whether it is letters, digits and `marks`, and starts with neither '-' nor '.'.
bool IsWord(const std::string& text, std::string_view marks);
// Users' text made short, of one line, and safe to print.
std::string Shown(const std::string& text, size_t longest = 60);

// As one word of a shell command.
std::string ShellQuoted(const std::string& text);
std::string ShellCommand(const std::vector<std::string>& words);

std::string WithCommas(int64_t number);
// "1 rank", "2 ranks".
std::string Counted(int64_t number, std::string_view noun);
std::string ByteSize(int64_t bytes);
std::string Duration(double seconds);

// Each with a line end.
std::string AsLines(const std::vector<std::string>& lines);

// Rows as aligned columns, a line each.
std::string Table(const std::vector<std::vector<std::string>>& rows);

}  // namespace octavo
