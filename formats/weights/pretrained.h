// Weights that were trained elsewhere, or by an earlier run.
#pragma once

#include <optional>

#include "formats/checkpoint.h"
#include "graph/ir/graph.h"

namespace octavo {

struct Pretrained {
  std::optional<Graph> graph;
  TensorMap tensors;                     // Filters are OHWI.
  std::optional<pb::Manifest> manifest;  // Of an octavo checkpoint.
  bool ended_in_sigmoid = false;         // Which is left out of `graph`.
  std::vector<std::string> notices;
};

// An octavo checkpoint, or a safetensors file of a PyTorch model's tensors.
absl::StatusOr<Pretrained> ReadWeights(const Path& path);

}  // namespace octavo
