// Models that a job names as hf:NAME.
#pragma once

#include "formats/hub/hub_name.h"
#include "formats/weights/model_config.h"
#include "orchestrator/job/job.h"

namespace octavo {

struct HubModel {
  enum Kind { kWeights, kOnnx, kEither };

  std::string name;  // With its commit and its file.
  bool is_onnx = false;
  ModelConfig config;
  std::optional<pb::Model::Zoo> zoo;  // The architecture that the config names.
};

// Brings the model and its config into the cache. kEither takes the weights if the zoo has their
// architecture, and else an ONNX file.
absl::StatusOr<HubModel> FetchHubModel(const std::string& name, HubModel::Kind kind);

// Fetches what a new job names, and writes into the job the commit, and the architecture and the
// input where it states none.
absl::Status ResolveHubModel(pb::Model& model);

// A run that resumes keeps what ResolveHubModel wrote at its start, and needs no network.
absl::Status KeepHubModel(const pb::Model& recorded, pb::Model& model);

// The file that `model.weights` or `model.onnx` stands for in a resolved job, and the folder in
// which its config may lie.
Path LocalFileOf(const std::string& path_or_name);
Path ConfigFolderOf(const std::string& path_or_name);

}  // namespace octavo
