#pragma once

#include "absl/functional/function_ref.h"
#include "formats/onnx/writer.h"
#include "graph/ir/model_graph.h"

namespace octavo {

// Writes a model's op as ONNX nodes on real values in NCHW, and returns its output. `inputs` names
// the node's inputs: filters as PyTorch has them, and values for each channel as vectors. A
// weighted op or batch norm takes them in ONNX's own order, so the first may have a bias.
std::string WriteOp(OnnxWriter& out, const ModelGraph& model, const Node& node,
                    std::vector<std::string> inputs);

// The same with the node's own float tensors. `read` names each of its other inputs.
std::string WriteFloatOp(OnnxWriter& out, const ModelGraph& model, const TensorMap& tensors,
                         const Node& node, absl::FunctionRef<std::string(ValueId)> read);

}  // namespace octavo
