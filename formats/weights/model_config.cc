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

// 0 unless it is a number from above 0 to `most`.
double NumberAt(const Json& json, const std::string& path, double most = 1e6) {
  const Json& value = FieldAt(json, path);
  return value.is_number() && value > 0 && value <= most ? value.get<double>() : 0;
}

// Null if there is no such file.
absl::StatusOr<Json> ReadConfigFile(const Path& path) {
  constexpr int64_t kLargestFile = 64 << 20;
  if (!Exists(path)) return Json();
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kLargestFile));
  Json json = ParseJsonOrNull(text);
  if (!json.is_null()) return json;
  return BadInput("%s may say how to use these weights, but is not JSON. Fix or move it.",
                  path.string());
}

void SetInput(double height, double width, double channels, ModelConfig& config) {
  if (height >= 1 && width >= 1 && channels >= 1)
    config.input = {std::llround(height), std::llround(width), std::llround(channels)};
}

void TakeTimmsPreprocessing(const Json& json, ModelConfig& config) {
  config.mean = ListOf<double>(FieldAt(json, "/mean"), &Json::is_number);
  config.std = ListOf<double>(FieldAt(json, "/std"), &Json::is_number);
  SetInput(NumberAt(json, "/input_size/1"), NumberAt(json, "/input_size/2"),
           NumberAt(json, "/input_size/0"), config);
  if (FieldAt(json, "/crop_mode") != "squash") config.crop_share = NumberAt(json, "/crop_pct", 1);
}

// A size is one number, a height and a width, or the shorter side.
void TakeTransformersPreprocessing(const Json& json, ModelConfig& config) {
  config.mean = ListOf<double>(FieldAt(json, "/image_mean"), &Json::is_number);
  config.std = ListOf<double>(FieldAt(json, "/image_std"), &Json::is_number);
  if (FieldAt(json, "/do_normalize") == false) {
    std::ranges::fill(config.mean, 0);
    std::ranges::fill(config.std, 1);
  }
  for (std::vector<double>* values : {&config.mean, &config.std}) {
    for (double& value : *values) value /= FieldAt(json, "/do_rescale") == false ? 255 : 1;
  }
  const auto side = [&](const std::string& key, const char* axis) {
    return std::max(
        {NumberAt(json, key), NumberAt(json, key + axis), NumberAt(json, key + "/shortest_edge")});
  };
  const bool crops = FieldAt(json, "/do_center_crop") == true;
  const std::string last = crops ? "/crop_size" : "/size";
  SetInput(side(last, "/height"), side(last, "/width"), static_cast<double>(config.mean.size()),
           config);
  const double shorter = side("/size", "/shortest_edge");
  config.crop_share = crops && shorter > 0 ? std::min(1.0, side(last, "/height") / shorter)
                                           : NumberAt(json, "/crop_pct", 1);
}

}  // namespace

std::optional<int> ModelConfig::ResizeFor(const Shape& model_input) const {
  constexpr double kLeastShare = 0.25;
  if (crop_share < kLeastShare || model_input.size() != 3 || model_input[0] != model_input[1])
    return std::nullopt;
  return static_cast<int>(static_cast<double>(model_input[0]) / crop_share + 1e-6);
}

absl::StatusOr<ModelConfig> ReadModelConfigIn(const Path& folder) {
  ModelConfig config = {folder / kModelConfig};
  ASSIGN_OR_RETURN(const Json json, ReadConfigFile(config.path));
  ASSIGN_OR_RETURN(const Json preprocessor, ReadConfigFile(folder / kPreprocessorConfig));
  if (const Json& name = FieldAt(json, "/architecture"); name.is_string())
    config.architecture = name;
  // timm's ports from TensorFlow keep its padding and its epsilon.
  const bool is_port = config.architecture.starts_with("tf_");
  const Json &padding = FieldAt(json, "/model_args/pad_type"),
             &epsilon = FieldAt(json, "/model_args/bn_eps");
  config.pads_like_tensorflow = padding.is_string() ? padding == "same" : is_port;
  if (is_port) config.batch_norm_epsilon = 1e-3;
  if (epsilon.is_number() && epsilon > 0) config.batch_norm_epsilon = epsilon;
  if (json.contains("pretrained_cfg")) {
    TakeTimmsPreprocessing(json["pretrained_cfg"], config);
  } else {
    TakeTransformersPreprocessing(preprocessor, config);
  }
  config.is_certain = FieldAt(json, "/producer") == "octavo";
  config.class_count = std::llround(NumberAt(json, "/num_classes"));
  config.classes = ClassNamesIn(json);
  return config;
}

}  // namespace octavo
