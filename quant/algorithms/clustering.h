// Weight clustering. Each filter has its own scale, so it has its own centroids too.
#pragma once

#include <map>
#include <set>

#include "graph/ir/model_graph.h"
#include "graph/ir/step_graph.h"
#include "proto/job.pb.h"

namespace octavo {

// The name of the bytes that say which cluster of its filter each of a tensor's weights is in.
inline std::string ClustersName(const std::string& weights) { return "clusters/" + weights; }

struct Clustering {
  int centroids;
  bool filters_last;  // Whether the last axis of the weights counts the filters.
};

// By the names of the weights.
using Clusterings = std::map<std::string, Clustering>;

// Of the conv and dense layers that `cluster` covers, and that are not frozen.
Clusterings WeightsToCluster(const ModelGraph& model, const pb::Clustering& cluster,
                             const std::set<std::string>& frozen);

// Gives each weight its cluster's mean, by k-means in each filter, and returns the clusters. Zeros
// are a cluster of their own, so that pruning lasts.
Tensor ClusterWeights(Tensor& weights, Clustering how);

// After a step's updates: the weights of each cluster share their mean again.
void KeepClustered(StepGraph& step, const Clusterings& clusterings);

}  // namespace octavo
