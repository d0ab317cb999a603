// Weights that were trained elsewhere, or by an earlier run.
#pragma once

#include <optional>

#include "formats/checkpoint.h"
#include "graph/ir/model_graph.h"

namespace octavo {

struct Pretrained {
  std::optional<ModelGraph> graph;
  TensorMap tensors;                     // In the graph's layouts; without one, in PyTorch's.
  std::optional<pb::Manifest> manifest;  // Of an octavo checkpoint.
  bool ended_in_sigmoid = false;         // Which is left out of `graph`.
  // Of an ONNX model whose decoding was cut off. It has no coding if that was octavo's own, and
  // names its classes only if its file does.
  bool is_detector = false;
  std::optional<pb::BoxCoding> box_coding;
  std::vector<std::string> classes;
  std::vector<std::string> decoding_layers;  // Of a detector whose decoding could not be cut off.
  std::vector<std::string> notices;
};

// An octavo checkpoint, or a safetensors file of a PyTorch model's tensors.
absl::StatusOr<Pretrained> ReadWeights(const Path& path);

// Brings tensors from PyTorch's layouts into those that `model` has for their names.
void TakeLayouts(const ModelGraph& model, TensorMap& tensors);

}  // namespace octavo
