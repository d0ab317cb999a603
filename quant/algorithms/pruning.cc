#include "quant/algorithms/pruning.h"

#include <algorithm>
#include <cmath>

#include "graph/ops/op.h"
#include "models/patterns.h"

namespace octavo {

std::set<std::string> WeightsToPrune(const ModelGraph& model, const pb::Prune& prune,
                                     const std::set<std::string>& frozen) {
  std::set<std::string> names;
  for (const Node& node : model.nodes()) {
    const bool covered = prune.layers().empty() ||
                         std::ranges::any_of(prune.layers(), [&](const std::string& pattern) {
                           return Covers(pattern, node.layer);
                         });
    if (covered && DefOf(node).quant == QuantRule::kWeighted &&
        (prune.keep_zeros() || !frozen.contains(node.layer)))
      names.insert(model.value(node.inputs[1]).name);
  }
  return names;
}

int64_t RampSteps(const pb::Prune& prune, int64_t steps) {
  return prune.sparsity() > 0 ? static_cast<int64_t>(prune.ramp() * static_cast<double>(steps)) : 0;
}

std::optional<double> SparsityAfter(const pb::Prune& prune, int64_t done, int64_t steps) {
  constexpr int64_t kRounds = 20;
  const int64_t ramp = RampSteps(prune, steps);
  if (done == ramp) return prune.sparsity();
  if (done > ramp || done % CeilDivide(ramp, kRounds) != 0) return std::nullopt;
  const double left = 1 - static_cast<double>(done) / static_cast<double>(ramp);
  return prune.sparsity() * (1 - left * left * left);
}

void PruneSmallest(Tensor& weights, Tensor& pruned, double sparsity, bool zeros) {
  const std::span<float> w = weights.values<float>();
  const std::span<uint8_t> gone = pruned.values<uint8_t>();
  const auto size = [&](size_t i) {
    return gone[i] != 0 ? -1.0F : std::isnan(w[i]) ? INFINITY : std::abs(w[i]);
  };
  std::vector<float> sizes(w.size());
  for (size_t i = 0; i < w.size(); ++i) sizes[i] = size(i);
  const auto count = static_cast<int64_t>(std::ceil(sparsity * static_cast<double>(w.size())));
  float bound = -1;
  if (count > 0) {
    std::ranges::nth_element(sizes, sizes.begin() + count - 1);
    bound = sizes[count - 1];
  }
  // Of weights as large as the bound, the first go.
  int64_t ties = std::count(sizes.begin(), sizes.begin() + count, bound);
  for (size_t i = 0; i < w.size(); ++i) {
    if (size(i) < bound || (size(i) == bound && ties-- > 0) || (zeros && w[i] == 0)) gone[i] = 1;
    if (gone[i] != 0) w[i] = 0;
  }
}

}  // namespace octavo
