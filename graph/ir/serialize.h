#pragma once

#include "base/status.h"
#include "graph/ir/graph.h"
#include "proto/graph.pb.h"

namespace octavo {

pb::Graph ToProto(const Graph& graph);

// Fills an empty graph. Values and nodes keep their indices. It checks types and indices, but not
// that nodes fit their inputs: a stored model is read with ModelFromProto, which does.
absl::Status ReadGraph(const pb::Graph& proto, Graph& graph);

}  // namespace octavo
