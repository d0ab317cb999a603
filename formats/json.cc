#include "formats/json.h"

namespace octavo {

std::string JsonText(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

bool IsWithinJsonLimits(std::string_view text) {
  constexpr int kDeepest = 100, kMostValues = 4'000'000;
  int depth = 0, values = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size() && depth >= 0; ++i) {
    const char letter = text[i];
    if (letter == '"') in_string = !in_string;
    if (letter == '\\') ++i;
    if (in_string) continue;
    const bool opens = letter == '[' || letter == '{';
    if (opens && ++depth > kDeepest) return false;
    if (letter == ']' || letter == '}') --depth;
    if ((opens || letter == ',') && ++values > kMostValues) return false;
  }
  return true;
}

Json ParseJsonOrNull(std::string_view text) {
  if (!IsWithinJsonLimits(text)) return nullptr;
  Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (json.is_discarded()) return nullptr;
  return json;
}

}  // namespace octavo
