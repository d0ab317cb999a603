#pragma once

#include "formats/checkpoint.h"
#include "formats/tflite/arena.h"
#include "graph/ir/model_graph.h"
#include "quant/quantized_model.h"

namespace octavo {

// The target that a file of that name is most often for.
std::string TargetByName(const Path& path);
// Whether the name is that of an integer model for that target.
bool IsFileFor(const Target& target, const Path& path);

// Refuses a model with custom ops, which no runtime has.
absl::Status CheckExportable(const ModelGraph& model, const pb::JobSpec& job);

struct ExportResult {
  int64_t bytes = 0;
  std::vector<std::string> notes;  // For the user, ending with what to do next.
};

// Writes a checkpoint's integer model for its job's target, or its float model as ONNX, and the
// description beside it. A C header holds all that itself.
absl::StatusOr<ExportResult> ExportModel(const Checkpoint& checkpoint, const Path& path);

// What the export will take on a microcontroller, unless calibration gives some layers 16 bits or
// equalizes them.
absl::StatusOr<Footprint> PlannedFootprint(const Checkpoint& checkpoint,
                                           const ModelGraph& float_model,
                                           const QuantizedModel& model);

}  // namespace octavo
