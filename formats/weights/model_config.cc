#include "formats/weights/model_config.h"

#include "formats/json.h"

namespace octavo {
namespace {

// Null if it is not there.
const Json& FieldAt(const Json& json, const std::string& path) {
  static const Json kAbsent;
  const Json::json_pointer pointer(path);
  return json.contains(pointer) ? json.at(pointer) : kAbsent;
}

// Empty unless it is a list in which each item passes the test.
template <class Item>
std::vector<Item> ListOf(const Json& list, bool (Json::*test)() const noexcept) {
  const auto passes = [&](const Json& item) { return (item.*test)(); };
  return list.is_array() && std::all_of(list.begin(), list.end(), passes)
             ? list.get<std::vector<Item>>()
             : std::vector<Item>();
}

std::vector<std::string> ClassNamesIn(const Json& json) {
  std::vector<std::string> names =
      ListOf<std::string>(FieldAt(json, "/label_names"), &Json::is_string);
  if (!names.empty()) return names;
  while (true) {
    const Json& name = FieldAt(json, absl::StrCat("/id2label/", names.size()));
    if (!name.is_string()) return names;
    names.push_back(name);
  }
}

}  // namespace

absl::StatusOr<ModelConfig> ReadModelConfigBeside(const Path& weights) {
  constexpr int64_t kLargestFile = 64 << 20;
  ModelConfig config = {weights.parent_path() / "config.json"};
  if (!Exists(config.path)) return config;
  ASSIGN_OR_RETURN(const std::string text, ReadFile(config.path, kLargestFile));
  const Json json = ParseJsonOrNull(text);
  if (json.is_null())
    return BadInput("%s may say how to use these weights, but is not JSON. Fix or move it.",
                    config.path.string());
  if (const Json& name = FieldAt(json, "/architecture"); name.is_string())
    config.architecture = name;
  // timm's ports from TensorFlow keep its padding and its epsilon.
  const bool is_port = config.architecture.starts_with("tf_");
  const Json &padding = FieldAt(json, "/model_args/pad_type"),
             &epsilon = FieldAt(json, "/model_args/bn_eps");
  config.pads_like_tensorflow = padding.is_string() ? padding == "same" : is_port;
  if (is_port) config.batch_norm_epsilon = 1e-3;
  if (epsilon.is_number() && epsilon > 0) config.batch_norm_epsilon = epsilon;
  config.mean = ListOf<double>(FieldAt(json, "/pretrained_cfg/mean"), &Json::is_number);
  config.std = ListOf<double>(FieldAt(json, "/pretrained_cfg/std"), &Json::is_number);
  config.classes = ClassNamesIn(json);
  return config;
}

}  // namespace octavo
