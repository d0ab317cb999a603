#pragma once

#include "graph/ir/model_graph.h"
#include "proto/graph.pb.h"

namespace octavo {

// Reads a stored model, and checks each op's inputs, attributes and output. It may come from a
// later release, with ops that this one lacks. CheckCustomOps checks the ops of plug-ins.
absl::StatusOr<ModelGraph> ModelFromProto(const pb::Graph& proto);

}  // namespace octavo
