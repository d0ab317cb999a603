#include "orchestrator/job/yaml_tree.h"

#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace octavo {
namespace {

constexpr int kMostValues = 500'000, kDeepest = 32;
constexpr size_t kMostText = 16 << 20;

class Expander {
 public:
  explicit Expander(const LineNamer& place) : place_(place) {}

  absl::StatusOr<YamlValue> Expand(const YAML::Node& node, int depth) {
    YamlValue value = {.line = node.Mark().line + 1};
    if (depth > kDeepest) {
      return Error(value.line, absl::StrFormat("values nest more than %d deep. Look for an alias "
                                               "inside its own anchor.",
                                               kDeepest));
    }
    text_ += node.Scalar().size();
    if (++values_ > kMostValues || text_ > kMostText) {
      return Error(value.line, absl::StrFormat("with its aliases expanded the job has more than %d "
                                               "values or 16 MiB of text. Use fewer.",
                                               kMostValues));
    }
    if (node.IsScalar()) {
      value.kind = YamlValue::kScalar;
      value.text = node.Scalar();
      value.quoted = node.Tag() == "!";
    } else if (node.IsSequence()) {
      value.kind = YamlValue::kList;
      for (const YAML::Node& item : node) {
        ASSIGN_OR_RETURN(value.items.emplace_back(), Expand(item, depth + 1));
      }
    } else if (node.IsMap()) {
      value.kind = YamlValue::kMap;
      RETURN_IF_ERROR(ExpandMap(node, depth, value.items));
    }
    return value;
  }

 private:
  absl::Status Error(int line, const std::string& message) const {
    return BadInput("%s: %s", place_(line), message);
  }

  // A map's own keys win over merged ones, and earlier merged ones over later.
  absl::Status ExpandMap(const YAML::Node& node, int depth, std::vector<YamlValue>& items) {
    std::vector<YamlValue> merged;
    std::set<std::string> keys;
    for (const auto& entry : node) {
      ASSIGN_OR_RETURN(const YamlValue key, Expand(entry.first, depth + 1));
      if (key.kind != YamlValue::kScalar)
        return Error(key.line, "a key must be a word, as in 'key: value'.");
      ASSIGN_OR_RETURN(YamlValue value, Expand(entry.second, depth + 1));
      value.line = key.line;
      value.key = key.text;
      if (key.text != "<<") {
        keys.insert(key.text);
        items.push_back(std::move(value));
      } else if (value.kind == YamlValue::kList) {
        std::ranges::move(value.items, std::back_inserter(merged));
      } else {
        merged.push_back(std::move(value));
      }
    }
    for (YamlValue& map : merged) {
      if (map.kind != YamlValue::kMap)
        return Error(map.line, "'<<' merges only maps, as in '<<: *name'.");
      for (YamlValue& item : map.items) {
        if (keys.insert(item.key).second) items.push_back(std::move(item));
      }
    }
    return absl::OkStatus();
  }

  const LineNamer& place_;
  int values_ = 0;
  size_t text_ = 0;
};

struct TooManyValues : YAML::ParserException {
  using ParserException::ParserException;
};

// Reads the text once before yaml-cpp makes a node of each value. At a comma outside brackets,
// yaml-cpp finds empty documents for ever. This makes that an error, and too many values too.
class Rehearsal final : public YAML::EventHandler {
 public:
  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(position_, mark.pos) == mark.pos)
      throw YAML::ParserException(mark, "a stray comma");
  }

 private:
  using Mark = const YAML::Mark&;
  using Text = const std::string&;
  using Style = YAML::EmitterStyle::value;
  void OnDocumentEnd() override {}
  void OnNull(Mark mark, YAML::anchor_t) override { Count(mark); }
  void OnAlias(Mark mark, YAML::anchor_t) override { Count(mark); }
  void OnScalar(Mark mark, Text, YAML::anchor_t, Text) override { Count(mark); }
  void OnSequenceStart(Mark mark, Text, YAML::anchor_t, Style) override { Count(mark); }
  void OnSequenceEnd() override {}
  void OnMapStart(Mark mark, Text, YAML::anchor_t, Style) override { Count(mark); }
  void OnMapEnd() override {}

  void Count(Mark mark) {
    if (++values_ > kMostValues) throw TooManyValues(mark, "");
  }

  int position_ = -1, values_ = 0;
};

std::vector<YAML::Node> LoadDocuments(const std::string& text) {
  // yaml-cpp scans all that is within brackets before it reports the first value.
  const auto begins_value = [](char letter) { return absl::StrContains("[{,", letter); };
  if (std::ranges::count_if(text, begins_value) > kMostValues) throw TooManyValues({}, "");
  std::istringstream stream(text);
  Rehearsal rehearsal;
  for (YAML::Parser parser(stream); parser.HandleNextDocument(rehearsal);) {
  }
  return YAML::LoadAll(text);
}

// The parser may notice a fault a line or two late.
std::string FixNear(const std::string& text, int line) {
  constexpr std::pair<const char*, const char*> kFixes[] = {
      {"\t", "Indent with spaces, not tabs."},
      {"\u00A0", "Replace the non-breaking space there with a plain one."},
      {"```", "Remove the Markdown fence."}};
  const std::vector<std::string> lines = absl::StrSplit(text, '\n');
  for (int i = std::min<int>(line, std::ssize(lines) - 1); i >= std::max(0, line - 2); --i) {
    for (const auto& [sign, fix] : kFixes) {
      if (lines[i].find(sign) != std::string::npos)
        return absl::StrCat("See line ", i + 1, ". ", fix);
    }
  }
  return "Check the indentation, brackets and quotes here and just before.";
}

}  // namespace

absl::StatusOr<YamlValue> ParseYaml(std::string text, const LineNamer& place) {
  // YAML lets a lone carriage return end a line, and yaml-cpp does not.
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  try {
    std::vector<YAML::Node> documents;
    for (const YAML::Node& document : LoadDocuments(text)) {
      if (!document.IsNull()) documents.push_back(document);
    }
    if (documents.size() > 1) {
      return BadInput("%s: a second YAML document begins here. Keep one job in a file.",
                      place(documents[1].Mark().line + 1));
    }
    return documents.empty() ? YamlValue{.line = 1} : Expander(place).Expand(documents[0], 0);
  } catch (const TooManyValues& error) {
    return BadInput("%s: the job has more than %d values. Use fewer.", place(error.mark.line + 1),
                    kMostValues);
  } catch (const YAML::DeepRecursion& error) {
    return BadInput("%s: values nest more than %d deep. Check the brackets.",
                    place(error.mark.line + 1), kDeepest);
  } catch (const YAML::Exception& error) {
    return BadInput("%s: this is not valid YAML (%s). %s", place(error.mark.line + 1), error.msg,
                    FixNear(text, error.mark.line));
  }
}

Json ToJson(const YamlValue& value) {
  if (value.kind == YamlValue::kNull) return nullptr;
  if (value.kind == YamlValue::kScalar) {
    const Json plain = ParseJsonOrNull(value.text);
    return !value.quoted && (plain.is_number() || plain.is_boolean()) ? plain : Json(value.text);
  }
  Json json = value.kind == YamlValue::kList ? Json::array() : Json::object();
  for (const YamlValue& item : value.items)
    (json.is_array() ? json.emplace_back() : json[item.key]) = ToJson(item);
  return json;
}

}  // namespace octavo
