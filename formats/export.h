#pragma once

#include "formats/checkpoint.h"
#include "graph/ir/model_graph.h"

namespace octavo {

// Refuses a model with custom ops, which no runtime has.
absl::Status CheckExportable(const ModelGraph& model, const pb::JobSpec& job);

struct ExportResult {
  int64_t bytes = 0;
  std::vector<std::string> notes;  // For the user, ending with what to do next.
};

// Writes a checkpoint's integer model for its job's target, or its float model as ONNX, and the
// description beside it. A C header holds all that itself.
absl::StatusOr<ExportResult> ExportModel(const Checkpoint& checkpoint, const Path& path);

}  // namespace octavo
