#pragma once

#include "graph/ir/model_graph.h"

namespace octavo {

// Gives the tensors of one of timm's MobileNets or VGGs the names and shapes that they have in
// `model`, the zoo's whole network. Any others stay as they are. Returns whether they were timm's.
bool RenameFromTimm(TensorMap& tensors, const ModelGraph& model);

}  // namespace octavo
