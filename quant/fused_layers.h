// Groups a model's ops into the layers that a runtime computes without rounding in between.
#pragma once

#include <vector>

#include "graph/ops/op.h"
#include "quant/scheme.h"

namespace octavo {

// An op, with the batch norms, biases and activation that are folded into it.
struct FusedLayer {
  enum Form {
    kInteger,
    // It runs on the real values that its quantized inputs stand for, and its output is quantized
    // again. ONNX defines most ops in this way.
    kDequantized,
    kFloat,  // The job leaves it in float, so it reads real values where there are any.
  };

  const Node& first() const { return ops.front(); }
  const std::string& name() const { return first().layer; }
  ValueId output() const { return ops.back().outputs[0]; }
  QuantRule rule() const { return DefOf(first()).quant; }
  // Without one, the default, which clamps nothing.
  ClampAttrs activation() const {
    return has_activation() ? ops.back().attrs<ClampAttrs>() : ClampAttrs();
  }
  bool has_activation() const { return DefOf(ops.back()).quant == QuantRule::kClamp; }

  std::vector<Node> ops;
  Form form = kInteger;
  int weight_bits = 8;
};

// Every node of `model`, in an order in which they can run.
std::vector<FusedLayer> FuseLayers(const ModelGraph& model, const Scheme& scheme);

// For each value, how many nodes and outputs of the model read it.
std::vector<int> ReaderCounts(const ModelGraph& model);

}  // namespace octavo
