// Hard swish and SiLU are x * gate(x). Written like that, x can carry a factor for each channel
// through them, if the gate alone is given its factors back.
#pragma once

#include "graph/ir/model_graph.h"

namespace octavo {

// Whether the node is a hard swish, or the sigmoid of a SiLU.
bool IsGate(const ModelGraph& model, const Node& node);

// Adds ops with the same result as such a node, in which the gate reads its input through an affine
// op. Returns their output.
ValueId SplitGate(ModelGraph& model, const Node& node);

}  // namespace octavo
