#include "orchestrator/preflight/pruning_check.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "models/model.h"
#include "quant/algorithms/clustering.h"
#include "quant/algorithms/pruning.h"

namespace octavo {
namespace {

double ShareOfZeros(const Workload& w) {
  double zeros = 0, all = 0;
  for (const std::string& name : WeightsToPrune(w.model, {}, w.Frozen())) {
    const std::span<const float> weights = w.checkpoint.tensors.at(name).values<float>();
    zeros += static_cast<double>(std::ranges::count(weights, 0.0F));
    all += static_cast<double>(weights.size());
  }
  return zeros / std::max(all, 1.0);
}

}  // namespace

absl::Status CheckPruning(const Workload& w, std::vector<std::string>& warnings) {
  const auto& stages = w.spec().train().stages();
  for (int i = 0; i < stages.size(); ++i) {
    if (!stages[i].has_prune()) continue;
    const pb::Prune& prune = stages[i].prune();
    const std::string key = absl::StrCat("train.stages.", i, ".prune");
    RETURN_IF_ERROR(
        CheckPatterns(key + ".layers", {prune.layers().begin(), prune.layers().end()}, w.model));
    if (WeightsToPrune(w.model, prune, w.Frozen(stages[i])).empty())
      return BadInput("%s covers no conv or dense layer that learns. Name one, or freeze fewer.",
                      key);
  }
  for (int i = 0; i < stages.size(); ++i) {
    if (!stages[i].has_cluster()) continue;
    const pb::Clustering& cluster = stages[i].cluster();
    const std::string key = absl::StrCat("train.stages.", i, ".cluster");
    RETURN_IF_ERROR(CheckPatterns(key + ".layers",
                                  {cluster.layers().begin(), cluster.layers().end()}, w.model));
    if (WeightsToCluster(w.model, cluster, w.Frozen(stages[i])).empty())
      return BadInput("%s covers no conv or dense layer that learns. Name one, or freeze fewer.",
                      key);
  }
  constexpr double kLooksPruned = 0.2;
  const auto first = std::ranges::find_if(stages, [&](const pb::Stage& stage) {
    return stage.prune().keep_zeros() || w.StepsOf(stage) > 0;
  });
  if (first == stages.end() || first->prune().keep_zeros() || w.manifest().progress().step() > 0)
    return absl::OkStatus();
  if (const double zeros = ShareOfZeros(w); zeros > kLooksPruned)
    warnings.push_back(
        absl::StrFormat("%.0f%% of the weights are zero, and training will change them. To keep "
                        "them, give the first stage 'prune: {keep_zeros: true}'.",
                        100 * zeros));
  return absl::OkStatus();
}

}  // namespace octavo
