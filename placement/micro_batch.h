#pragma once

#include <string>

#include "graph/ir/model_graph.h"
#include "proto/plan.pb.h"

namespace octavo {

// Follows from the model, the batch and the kind of device, so that the bits do not depend on the
// cluster.
int DefaultMicroBatch(const ModelGraph& model, int batch, bool on_gpu);

// Says which ranks or threads have no micro-batch to run, and the size that would give them one.
// Empty if all are busy.
std::string IdleWarning(const pb::Cluster& cluster, int batch, int micro_batch);

}  // namespace octavo
