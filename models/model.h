// Questions about a model's graph.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/model_input.h"
#include "base/status.h"
#include "graph/ir/model_graph.h"
#include "proto/checkpoint.pb.h"

namespace octavo {

// Refuses a model whose custom ops are not loaded, or do not fit it. The manifest names them.
absl::Status CheckCustomOps(const ModelGraph& model, const pb::Manifest& manifest);

// The same model on samples of another shape, which it takes if it is fully convolutional.
absl::StatusOr<ModelGraph> WithInput(const ModelGraph& model, const Shape& sample);

// The shape of one sample. Several inputs lie side by side in one vector.
Shape InputShape(const ModelGraph& model);
std::vector<ModelInput> InputsOf(const ModelGraph& model);

struct LayerSummary {
  std::string name;
  std::vector<std::string> ops;
  Shape output;  // Of one sample.
  int64_t trainable_parameters = 0;
  int64_t parameters = 0;  // Batch norm's statistics too.
  int64_t multiply_adds = 0;
  // The values per channel that a batch norm in it sees in one sample, or 0.
  int64_t batch_norm_values = 0;
};

// The parameters of `frozen` layers are not trainable, and their batch norms see no values.
std::vector<LayerSummary> Layers(const ModelGraph& model, const std::set<std::string>& frozen = {});

// Refuses a pattern that covers none of the model's layers and none of `others`. The message begins
// with `key`.
absl::Status CheckPatterns(const std::string& key, const std::vector<std::string>& patterns,
                           const ModelGraph& model, std::vector<std::string> others = {});

// The sums of the layers' counts, and the least `batch_norm_values` with its layer's name.
LayerSummary Total(const std::vector<LayerSummary>& layers);

}  // namespace octavo
