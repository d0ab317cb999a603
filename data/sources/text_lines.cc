#include "data/sources/text_lines.h"

#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace octavo {

absl::StatusOr<std::vector<std::string>> ReadLines(const Path& path) {
  constexpr int64_t kLargest = int64_t{1} << 30;
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kLargest));
  if (text.find('\0') != std::string::npos)
    return BadInput("%s is not UTF-8 text, and may be UTF-16. Save it as UTF-8.", path.string());
  std::vector<std::string> lines = absl::StrSplit(
      absl::StrReplaceAll(absl::StripPrefix(text, "\xEF\xBB\xBF"), {{"\r\n", "\n"}, {"\r", "\n"}}),
      '\n');
  for (std::string& line : lines) absl::StripAsciiWhitespace(&line);
  return lines;
}

std::string AsJsonText(const std::string& name) {
  return nlohmann::json(name).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace octavo
