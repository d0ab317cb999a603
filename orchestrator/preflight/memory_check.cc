#include "orchestrator/preflight/memory_check.h"

#include <algorithm>

#include "placement/cluster.h"
#include "placement/memory_plan.h"
#include "training/trainer.h"

namespace octavo {
namespace {

int64_t CacheBytes(const Workload& w) {
  const int64_t scored =
      w.validation.source != nullptr ? w.validation.source->facts().cache_bytes : 0;
  return std::min(w.train.source->facts().cache_bytes + scored, w.spec().data().cache_mb() << 20);
}

// Per rank, in the stage that needs most.
std::vector<MemoryNeed> NeedsAt(int micro_batch, const Workload& w, const pb::Cluster& cluster,
                                const PlacementRules& rules, int64_t& state_bytes) {
  std::vector<MemoryNeed> needs(cluster.ranks_size());
  std::set<std::tuple<bool, std::set<std::string>, size_t, const ModelGraph*>> seen;
  for (int stage = w.manifest().progress().finished_size(); stage < w.spec().train().stages_size();
       ++stage) {
    StepRecipe recipe = w.StageRecipe(stage);
    if (!seen.emplace(recipe.quantized, recipe.frozen,
                      recipe.pruned.size() + recipe.clustered.size(), recipe.teacher)
             .second)
      continue;
    recipe.micro_batch = micro_batch;
    recipe.micro_batches = w.spec().train().batch() / micro_batch;
    const pb::Plan plan = MakePlan(TrainingStep(recipe, PrecisionOf(w.manifest())),
                                   recipe.micro_batches, cluster, rules);
    state_bytes = std::max(state_bytes, plan.state_bytes());
    const int64_t sample_bytes = (Trainer::HeldBatches(OnGpus(cluster)) + Loader::kStepsAhead) *
                                 w.train.source->facts().sample.bytes() * micro_batch;
    for (int rank = 0; rank < cluster.ranks_size(); ++rank) {
      const pb::Plan::Share& share = plan.shares(rank);
      const int64_t device = MemoryBytes(plan, share.streams(), OnGpus(cluster));
      // The leader copies a checkpoint to write it and to read it back.
      const int64_t host = CacheBytes(w) + share.count() * sample_bytes + plan.host_step_bytes() +
                           share.streams() * plan.host_stream_bytes() +
                           (rank == 0 ? 2 * plan.state_bytes() : 0);
      needs[rank] = {std::max(needs[rank].device, device), std::max(needs[rank].host, host)};
    }
  }
  return needs;
}

}  // namespace

absl::StatusOr<Needs> CheckMemory(const Workload& w, const pb::Cluster& cluster,
                                  const PlacementRules& rules) {
  int64_t state_bytes = 0;
  const std::vector<MemoryNeed> needs =
      NeedsAt(w.manifest().micro_batch(), w, cluster, rules, state_bytes);
  const std::string shortage = MemoryShortage(cluster, needs);
  if (shortage.empty()) {
    const auto on_device = [&](const MemoryNeed& need) {
      return need.device + (OnGpus(cluster) ? 0 : need.host);
    };
    return Needs{on_device(std::ranges::max(needs, {}, on_device)), state_bytes};
  }
  for (int size = w.manifest().micro_batch() - 1; size > 0; --size) {
    if (w.spec().train().batch() % size != 0 ||
        !MemoryShortage(cluster, NeedsAt(size, w, cluster, rules, state_bytes)).empty())
      continue;
    return BadInput("%s It fits with --set train.micro_batch=%d.", shortage, size);
  }
  if (OnGpus(cluster))
    return BadInput(
        "%s No train.micro_batch fits. Make the model smaller, free the GPU, or use --device cpu.",
        shortage);
  return BadInput(
      "%s No train.micro_batch fits. Lower train.batch or --threads, start fewer ranks there, or "
      "make the model smaller.",
      shortage);
}

}  // namespace octavo
