#pragma once

#include "formats/checkpoint.h"
#include "formats/json.h"
#include "graph/graph.h"

namespace octavo {

// Refuses a model with custom ops, which no runtime has.
absl::Status CheckExportable(const Graph& model, const pb::JobSpec& job);

struct ExportResult {
  int64_t bytes = 0;
  std::vector<std::string> notes;  // For the user, ending with what to do next.
};

// Writes a checkpoint's integer model for its job's target, or its float model as ONNX, and the
// description beside it.
absl::StatusOr<ExportResult> ExportModel(const Checkpoint& checkpoint, const Path& path);

// How samples become the model's input, as the description has it.
Json DescribePreprocessing(const pb::Manifest& manifest);

// Where the description of the model at `path` goes.
Path DescriptionPath(Path path);

// The extension of the quantized model that octavo has described there; else empty.
std::string DescribedExtension(const Path& description);

// Refuses a model's path if its description would replace a file that octavo did not write.
absl::Status CheckDescriptionIsFree(const Path& path);

}  // namespace octavo
