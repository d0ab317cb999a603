#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace octavo {

// Keeps its fields in the order in which they were added. Numbers that are not finite are null.
using Json = nlohmann::ordered_json;

// One line, or indented by `indent`. Bytes that are not UTF-8 are replaced.
std::string JsonText(const Json& json, int indent = -1);

}  // namespace octavo
