// Names the layers of an imported model after the modules of its source.
#pragma once

#include "formats/onnx/import/structure.h"
#include "graph/ir/graph.h"

namespace octavo {

// The name of an input or an output, with '_' for what a layer's name cannot hold.
std::string AsPortName(std::string name);

// "/layer1/layer1.0/conv/Conv" gives "layer1.0.conv.Conv".
std::string AsLayerName(const std::string& node);

class LayerNames {
 public:
  explicit LayerNames(const Structure& structure) : structure_(structure) {}

  // A layer with weights is its module, as "blocks.0.mlp.fc1". Another is an op of its module, as
  // "blocks.0.attn.Softmax".
  std::string For(const onnx::NodeProto& node, bool has_weights);
  // `name`, with a number if it is taken.
  std::string Unique(const std::string& name);

 private:
  std::string ModuleOfWeights(const onnx::NodeProto& node, const std::string& module) const;

  const Structure& structure_;
  std::set<std::string> taken_ = {kModelInput, "loss"};
  std::map<std::string, int> repeats_;
};

}  // namespace octavo
