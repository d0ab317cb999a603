// The config.json that timm and Hugging Face save beside a model's weights.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace octavo {

// Each field is empty if the file does not state it.
struct ModelConfig {
  Path path;
  std::string architecture;  // timm's name for it.
  bool pads_like_tensorflow = false;
  std::optional<double> batch_norm_epsilon;
  std::vector<double> mean, std;  // For pixels of 0 to 1.
  std::vector<std::string> classes;
};

// All is empty if there is no such file.
absl::StatusOr<ModelConfig> ReadModelConfigBeside(const Path& weights);

}  // namespace octavo
