#pragma once

#include "models/builder.h"
#include "proto/job.pb.h"

namespace octavo {

// Adds the ops of one layer of a job's list. An error is a sentence about "it".
absl::StatusOr<ValueId> AddLayer(ModelBuilder& b, const pb::Layer& layer, const Values& inputs);

// As a job spells it, such as "conv".
std::string KindName(const pb::Layer& layer);

}  // namespace octavo
