// Weights do not hold all that a network computes with. These give a zoo model the rest.
#pragma once

#include <set>

#include "formats/weights/model_config.h"
#include "graph/ir/model_graph.h"
#include "proto/job.pb.h"

namespace octavo {

// Nothing if the zoo does not have the architecture that the config names.
std::optional<pb::Model::Zoo> ZooModelOf(const ModelConfig& config);

// Tensors of the same names and shapes may belong to another network, such as a ResNet with blurred
// pooling.
absl::Status CheckArchitecture(const ModelConfig& config, const std::string& zoo);

// Sets the padding and the epsilon that the weights were trained with.
void FollowConfig(const ModelConfig& config, bool is_timms, ModelGraph& model);

// The same for the weights of a checkpoint. `added` are the job's own layers, which stay as they
// are.
void FollowEarlierGraph(const ModelGraph& earlier, const std::set<std::string>& added,
                        ModelGraph& model);

}  // namespace octavo
