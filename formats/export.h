#pragma once

#include "formats/checkpoint.h"
#include "formats/json.h"
#include "graph/graph.h"

namespace octavo {

// Says what keeps a model, with its float layers marked, from being exported.
absl::Status CheckExportable(const Graph& model, const pb::JobSpec& job);

// The same for the job's `export` keys and its integer model. The message begins with a key.
absl::Status CheckExportSettings(const pb::JobSpec& job);

// Writes a checkpoint's integer model for its job's target, or its float model as ONNX, and the
// description beside it. Returns the model's size.
absl::StatusOr<int64_t> ExportModel(const Checkpoint& checkpoint, const Path& path);

// How samples become the model's input, as the description has it.
Json DescribePreprocessing(const pb::Manifest& manifest);

// Where the description of the model at `path` goes.
Path DescriptionPath(Path path);

// Whether the file is a description that octavo wrote.
bool IsOurDescription(const Path& path);

// Refuses a model's path if its description would replace a file that octavo did not write.
absl::Status CheckDescriptionIsFree(const Path& path);

}  // namespace octavo
