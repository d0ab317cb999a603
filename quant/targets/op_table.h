// What each target does with each op of a model. An op that a table lacks is refused.
#pragma once

#include <map>
#include <string>

#include "graph/ir/graph.h"
#include "graph/ir/model_graph.h"

namespace octavo {

class QuantizedModel;

struct OpSupport {
  enum Kind {
    kSupported,
    kDecomposed,  // It is replaced by other ops before it is quantized: see OpDef::decompose.
    kRefused,
  };

  Kind kind = kSupported;
  // Why a node cannot run and what to use in its place, or null if it can. A refused op has a
  // reason for every node.
  const char* (*limit)(const QuantizedModel&, const Node&) = nullptr;
};

using TargetOps = std::map<std::string, OpSupport>;

const TargetOps& LiteRtOps();
const TargetOps& EdgeTpuOps();
const TargetOps& OnnxOps();

// Whether its 8-bit form in LiteRT loses much, or is not safe, whatever the data.
bool IsCoarseInInt8(const ModelGraph& model, const Node& node);
// Whether LiteRT runs a node on 16-bit activations with the arithmetic of our kernels.
bool RunsInInt16(const ModelGraph& model, const Node& node);

}  // namespace octavo
