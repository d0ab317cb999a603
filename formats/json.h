#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace octavo {

// Keeps its fields in the order in which they were added. Numbers that are not finite are null.
using Json = nlohmann::ordered_json;

// One line, or indented by `indent`. Bytes that are not UTF-8 are replaced.
std::string JsonText(const Json& json, int indent = -1);

// Whether text has at most 100 levels and 4 million values, so that parsing it is cheap.
bool IsWithinJsonLimits(std::string_view text);

// For files that may hold anything. Gives null for what is not JSON, or is past those limits.
Json ParseJsonOrNull(std::string_view text);

}  // namespace octavo
