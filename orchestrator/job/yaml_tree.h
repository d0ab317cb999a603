// YAML with its aliases and merge keys worked out, and its size known to be sane.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/status.h"
#include "formats/json.h"

namespace octavo {

struct YamlValue {
  enum Kind { kNull, kScalar, kList, kMap };

  Kind kind = kNull;
  std::string text;              // Of a scalar.
  std::vector<YamlValue> items;  // Of a list or a map. A key written twice is there twice.
  std::string key;               // In its map.
  int line = 0;                  // From 1; that of its key if it has one.
  bool quoted = false;
};

// A scalar without quotes is a number or a truth value if it looks like one.
Json ToJson(const YamlValue& value);

// Names a line of the text in messages.
using LineNamer = std::function<std::string(int line)>;

absl::StatusOr<YamlValue> ParseYaml(std::string text, const LineNamer& place);

}  // namespace octavo
