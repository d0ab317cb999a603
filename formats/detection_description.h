// The part `detection` of an export's description: how to make boxes of its outputs.
#pragma once

#include "formats/exported.h"
#include "formats/json.h"
#include "graph/ir/model_graph.h"
#include "proto/checkpoint.pb.h"

namespace octavo {

Json DescribeDetection(const pb::Manifest& manifest, const ModelGraph& model,
                       const Exported& exported);

}  // namespace octavo
