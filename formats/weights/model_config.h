// What timm and Transformers save beside a model's weights.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/tensor.h"

namespace octavo {

inline constexpr char kModelConfig[] = "config.json",
                      kPreprocessorConfig[] = "preprocessor_config.json";
inline constexpr int kImageNetSide = 224;

// Each field is empty if the files do not state it.
struct ModelConfig {
  // The shorter side from which a centre crop of that input shows as much as the model is used to.
  std::optional<int> ResizeFor(const Shape& model_input) const;

  Path path;
  // Whether it is surely this model's, so that its preprocessing applies without being asked for.
  bool is_certain = false;
  std::string architecture;  // timm's name for it.
  bool pads_like_tensorflow = false;
  std::optional<double> batch_norm_epsilon;
  std::vector<double> mean, std;  // For pixels of 0 to 1.
  std::vector<std::string> classes;
  int64_t class_count = 0;
  Shape input;            // Height, width and channels.
  double crop_share = 0;  // Of the shorter side, for a model that is scored on a centre crop.
};

// All is empty if the folder has no such files.
absl::StatusOr<ModelConfig> ReadModelConfigIn(const Path& folder);

}  // namespace octavo
