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
    kFloat,  // The job or its op leaves it in float, so it reads real values where there are any.
  };

  const Node& first() const { return ops.front(); }
  const std::string& name() const { return first().layer; }
  ValueId output() const { return ops.back().outputs[0]; }
  // What its activation reads, or its output if it has none.
  ValueId BeforeActivation() const { return has_activation() ? ops.back().inputs[0] : output(); }
  QuantRule rule() const { return DefOf(first()).quant; }
  // Without one, the default, which clamps nothing.
  ClampAttrs activation() const {
    return has_activation() ? ops.back().attrs<ClampAttrs>() : ClampAttrs();
  }
  bool has_activation() const { return DefOf(ops.back()).quant == QuantRule::kClamp; }
  bool has_quantized_weights() const { return form == kInteger && rule() == QuantRule::kWeighted; }
  // Whether its output keeps the scale and zero point of its inputs.
  bool only_moves_values() const { return form == kInteger && rule() == QuantRule::kSameQParams; }
  // The job's layers that its ops belong to.
  std::vector<std::string> names() const;

  std::vector<Node> ops;
  Form form = kInteger;
  int weight_bits = 8;
  DType storage = DType::kUint8;  // Of the activations that it reads and makes.
};

// Every node of `model`, in an order in which they can run.
std::vector<FusedLayer> FuseLayers(const ModelGraph& model, const Scheme& scheme);

inline DType StorageFor(int activation_bits) {
  return activation_bits == 16 ? DType::kInt16 : DType::kUint8;
}

// For each value, how many nodes and outputs of the model read it.
std::vector<int> ReaderCounts(const ModelGraph& model);

}  // namespace octavo
