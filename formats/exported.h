#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "base/tensor.h"

namespace octavo {

// An input or an output of an exported model.
struct Port {
  std::string name;
  TensorType type;
  std::string layout;
  // Of an integer port: its values stand for scale * (value - zero_point).
  float scale = 0;
  int zero_point = 0;
};

// What each exporter returns.
struct Exported {
  std::string bytes;
  std::vector<Port> inputs, outputs;
};

}  // namespace octavo
