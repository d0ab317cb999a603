// What a target takes, as far as that is known before training.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "graph/ir/graph.h"
#include "proto/job.pb.h"
#include "quant/targets/target.h"

namespace octavo {

// Refuses a model, with its float layers marked, or `export` keys that the target cannot take. The
// message begins with a job key.
absl::Status CheckTargetRules(const Graph& model, const Target& target, const pb::Export& settings);

// Of the export's inputs and outputs, but for those of float layers.
DType IoType(const pb::Export& settings, const Target& target);

// What a user should know of the model on its target.
std::vector<std::string> TargetNotes(const Graph& model, const Target& target,
                                     const pb::Export& settings);

}  // namespace octavo
