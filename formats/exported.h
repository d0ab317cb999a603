#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/layout.h"
#include "base/status.h"
#include "base/tensor.h"

namespace octavo {

// An input or an output of an exported model.
struct Port {
  std::string name;
  TensorType type;
  std::string layout;
  // Of an integer port, unless it holds indices: its values stand for scale * (value - zero_point).
  float scale = 0;
  int zero_point = 0;
  std::string signature;  // In a file of several graphs, that of its own.
};

// Such as "NHWC", by a letter for each axis as the export has them. "T" is an axis of a plain
// tensor between the batch and the channels.
inline std::string LayoutName(size_t rank, Layout layout, bool channels_first) {
  if (layout == Layout::kPlain) return "N" + std::string(rank - 2, 'T') + "C";
  return channels_first ? "NCHW" : "NHWC";
}

// What each exporter returns.
struct Exported {
  std::string bytes;
  std::vector<Port> inputs, outputs;
  std::vector<std::string> notes;  // For the user.
};

// Gives the description of a model with those inputs and outputs, which the model then holds in its
// metadata, under this key.
using Describer = std::function<std::string(const Exported&)>;
inline constexpr char kDescriptionKey[] = "octavo";

}  // namespace octavo
