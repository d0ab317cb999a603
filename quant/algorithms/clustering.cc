#include "quant/algorithms/clustering.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/ops/op.h"
#include "models/patterns.h"

namespace octavo {
namespace {

// The place of the nearest of the sorted centroids.
size_t NearestCentroid(const std::vector<float>& centroids, float weight) {
  const auto above =
      static_cast<size_t>(std::ranges::lower_bound(centroids, weight) - centroids.begin());
  if (above == 0 || above == centroids.size()) return above == 0 ? 0 : above - 1;
  return weight - centroids[above - 1] <= centroids[above] - weight ? above - 1 : above;
}

// They start evenly spaced, which keeps the few large weights apart.
std::vector<float> Centroids(std::vector<float> weights, size_t count) {
  constexpr int kRounds = 30;
  std::ranges::sort(weights);
  std::vector<float> centroids;
  std::unique_copy(weights.begin(), weights.end(), std::back_inserter(centroids));
  if (centroids.size() <= count) return centroids;
  centroids.resize(count);
  for (size_t i = 0; i < count; ++i)
    centroids[i] = std::lerp(weights.front(), weights.back(), (Widen(i) + 0.5F) / Widen(count));
  for (int round = 0; round < kRounds; ++round) {
    auto first = weights.begin();
    for (size_t i = 0; i < count; ++i) {
      const auto end = i + 1 == count ? weights.end()
                                      : std::upper_bound(first, weights.end(),
                                                         (centroids[i] + centroids[i + 1]) / 2);
      if (end != first)
        centroids[i] = Widen(std::accumulate(first, end, 0.0) / static_cast<double>(end - first));
      first = end;
    }
  }
  return centroids;
}

}  // namespace

Clusterings WeightsToCluster(const ModelGraph& model, const pb::Clustering& cluster,
                             const std::set<std::string>& frozen) {
  Clusterings clusterings;
  for (const Node& node : model.nodes()) {
    const auto covers = [&](const std::string& pattern) { return Covers(pattern, node.layer); };
    if (DefOf(node).quant == QuantRule::kWeighted && !frozen.contains(node.layer) &&
        (cluster.layers().empty() || std::ranges::any_of(cluster.layers(), covers)))
      clusterings[model.value(node.inputs[1]).name] = {cluster.centroids(), HasFiltersLast(node)};
  }
  return clusterings;
}

Tensor ClusterWeights(Tensor& weights, Clustering how) {
  Tensor clusters(weights.type().As(DType::kUint8));
  const std::span<float> w = weights.values<float>();
  const int64_t filters = how.filters_last ? weights.shape().back() : weights.shape()[0],
                n = std::ssize(w) / filters;
  for (int64_t filter = 0; filter < filters; ++filter) {
    const auto place = [&](int64_t i) {
      return how.filters_last ? i * filters + filter : filter * n + i;
    };
    std::vector<float> others;
    for (int64_t i = 0; i < n; ++i) {
      if (w[place(i)] != 0 && std::isfinite(w[place(i)])) others.push_back(w[place(i)]);
    }
    const int count = how.centroids - (std::ssize(others) < n ? 1 : 0);
    const std::vector<float> centroids = Centroids(std::move(others), count);
    for (int64_t i = 0; i < n; ++i) {
      float& weight = w[place(i)];
      const bool stays = weight == 0 || !std::isfinite(weight);
      const size_t cluster = stays ? count : NearestCentroid(centroids, weight);
      clusters.values<uint8_t>()[place(i)] = static_cast<uint8_t>(cluster);
      if (!stays) weight = centroids[cluster];
    }
  }
  return clusters;
}

void KeepClustered(StepGraph& step, const Clusterings& clusterings) {
  for (const auto& [name, how] : clusterings) {
    const ValueId weights = step.Find(name);
    const TensorType type = step.type(weights);
    const ValueId centroids = step.AddValue(
        {.type = {DType::kFloat32,
                  {how.filters_last ? type.shape.back() : type.shape[0], how.centroids}}});
    step.EmitInto("keep_clustered",
                  {step.Named(Role::kState, ClustersName(name), type.As(DType::kUint8))},
                  {weights, centroids}, ClusterAttrs{how.filters_last});
  }
}

}  // namespace octavo
