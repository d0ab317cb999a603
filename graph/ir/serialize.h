#pragma once

#include "base/status.h"
#include "graph/ir/graph.h"
#include "proto/graph.pb.h"

namespace octavo {

pb::Graph ToProto(const Graph& graph);

// Values and nodes keep their indices. Checks types and indices, but not that ops fit their inputs.
absl::StatusOr<Graph> FromProto(const pb::Graph& proto);

}  // namespace octavo
