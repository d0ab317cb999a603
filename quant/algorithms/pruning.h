// Pruning by magnitude.
#pragma once

#include <set>
#include <string>

#include "graph/ir/model_graph.h"
#include "proto/job.pb.h"

namespace octavo {

// The name of the bytes that say with a 1 which of a tensor's weights are pruned.
inline std::string PrunedName(const std::string& weights) { return "pruned/" + weights; }

// The weights of the conv and dense layers that `prune` covers. Frozen ones only keep their zeros.
std::set<std::string> WeightsToPrune(const ModelGraph& model, const pb::Prune& prune,
                                     const std::set<std::string>& frozen);

// After how many of a stage's steps the whole sparsity is reached.
int64_t RampSteps(const pb::Prune& prune, int64_t steps);

// The sparsity to prune to once `done` steps are taken, if that is a time to prune. It rises along
// the cubic of Zhu and Gupta (2017).
std::optional<double> SparsityAfter(const pb::Prune& prune, int64_t done, int64_t steps);

// Prunes the smallest weights until at least that share is pruned, and with `zeros` all that are
// zero. None comes back.
void PruneSmallest(Tensor& weights, Tensor& pruned, double sparsity, bool zeros);

}  // namespace octavo
