// What each target does with each op of a model. An op that a table lacks is refused.
#pragma once

#include <map>
#include <string>

#include "graph/ir/graph.h"
#include "graph/ir/model_graph.h"

namespace octavo {

class QuantizedModel;
struct Target;

struct OpSupport {
  enum Kind {
    kSupported,
    kDecomposed,    // It is replaced by other ops before it is quantized: see OpDef::decompose.
    kApproximated,  // The same, but those ops compute only nearly the same function.
    kRefused,
  };

  bool Replaces(const ModelGraph& model, const Node& node) const {
    return (kind == kDecomposed || kind == kApproximated) &&
           (keeps == nullptr || !keeps(model, node));
  }

  Kind kind = kSupported;
  // Why a node cannot run and what to use in its place, or null if it can. A refused op has a
  // reason for every node.
  const char* (*limit)(const QuantizedModel&, const Node&) = nullptr;
  // Whether a node of an op that is replaced can stay as it is.
  bool (*keeps)(const ModelGraph&, const Node&) = nullptr;
};

using TargetOps = std::map<std::string, OpSupport>;

const TargetOps& LiteRtOps();
const TargetOps& XnnpackOps();
const TargetOps& MicroOps();
const TargetOps& EdgeTpuOps();
const TargetOps& OnnxOps();

// Whether its 8-bit form in LiteRT loses much, or is not safe, whatever the data.
bool IsCoarseInInt8(const ModelGraph& model, const Node& node);
// The type of a node's activations on that target, where the job or calibration asks for `asked`.
// It is one in which the runtime has the arithmetic of our kernels.
DType StorageOn(const Target& target, const ModelGraph& model, const Node& node, DType asked);

}  // namespace octavo
